"""What the two interfaces share: opening a model, pickling, and the plan."""

import os
from pathlib import Path
from typing import Any, Literal, get_args

from ._core import Session
from ._errors import ArgumentError

Source = str | os.PathLike[str] | bytes
# Each in the order of its C enumeration.
Precision = Literal["default", "strict", "fast"]
Fuse = Literal["all", "ops", "none"]
Device = Literal["cpu", "opencl", "cuda"]


def _choose(option: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ArgumentError(f"{option} is one of {', '.join(choices)}, not {value!r}")
    return choices.index(value)


class Engine:
    """A loaded model with its session."""

    _RESIZABLE = False  # whether inputs may have other extents than the file fixes

    def __init__(
        self, source: Source, threads: int, precision: Precision, isa: str | None, fuse: Fuse, device: Device
    ) -> None:
        self._options = (
            threads,
            _choose("precision", precision, get_args(Precision)),
            _choose("fuse", fuse, get_args(Fuse)),
            isa,
            _choose("device", device, get_args(Device)),
            self._RESIZABLE,
        )
        # With content, the path is the folder of external weights.
        self._path: bytes | None = None
        self._content: bytes | None = None
        if isinstance(source, bytes | bytearray | memoryview):
            self._content = bytes(source)
        else:
            self._path = os.fsencode(source)
        self._session = Session(self._path, self._content, *self._options)
        self._model = self._session.describe()
        self._file = Path(source).absolute() if isinstance(source, str | os.PathLike) else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the file's bytes, so that it opens on another machine."""
        state = {name: value for name, value in vars(self).items() if name != "_session"}
        if self._file and self._path and not self._path.startswith(b"zoo:"):
            state.update(_path=os.fsencode(self._file.parent), _content=self._file.read_bytes(), _file=None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._session = Session(self._path, self._content, *self._options)

    def set_timers(self, on: bool) -> None:
        """Makes later runs record each step's time in the plan."""
        self._session.set_timers(bool(on))

    def get_plan(self) -> dict[str, Any] | None:
        """The steps of the latest run, with their kernels and source nodes; None before the first."""
        return self._session.plan()
