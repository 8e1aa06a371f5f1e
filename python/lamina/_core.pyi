from collections.abc import Sequence
from typing import Any, TypedDict

from numpy.typing import ArrayLike, NDArray

VERSION: str

class Port(TypedDict):
    name: str
    alias: str
    index: int
    type: str | None
    shape: tuple[int, ...] | None
    default_shape: tuple[int, ...] | None
    dim_names: list[str | None]
    scale: float
    zero_point: int

class Description(TypedDict):
    name: str | None
    signature: str | None
    producer: str | None
    inputs: list[Port]
    outputs: list[Port]
    metadata: list[tuple[str, bytes]]

class Session:
    def __new__(
        cls,
        path: bytes | None,
        content: bytes | None,
        threads: int,
        precision: int,
        fuse: int,
        isa: str | None,
        device: int,
        resizable: bool,
        /,
    ) -> Session: ...
    def run(self, inputs: Sequence[ArrayLike], /) -> list[NDArray[Any]]: ...
    def prepare(self, inputs: Sequence[ArrayLike], /) -> tuple[tuple[int, ...] | None, ...]: ...
    def plan(self) -> dict[str, Any] | None: ...
    def set_timers(self, on: bool, /) -> None: ...
    def describe(self) -> Description: ...
