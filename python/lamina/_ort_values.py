"""ONNX Runtime's values and bindings, over NumPy arrays. A run gains nothing from them: it copies no dense input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


def onnx_type_name(numpy_name: str | None) -> str:
    names = {"float32": "float", "float64": "double", None: "undefined"}
    return f"tensor({names.get(numpy_name, numpy_name)})"


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"inputs and outputs lie in the host's memory, not on {device_type!r}")


class OrtValue:
    """A tensor that shares its memory with an array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        _require_host(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: DTypeLike, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type_name(self._array.dtype.name)

    def device_name(self) -> str:
        return "cpu"

    def update_inplace(self, array: NDArray[Any]) -> None:
        if (array.dtype, array.shape) != (self._array.dtype, self._array.shape):
            raise ArgumentError(f"the value is {self._array.dtype}{self.shape()}, not {array.dtype}{list(array.shape)}")
        self._array[...] = array


class IOBinding:
    """Inputs and outputs that stay set from one run to the next."""

    def __init__(self) -> None:
        self._inputs: dict[str, ArrayLike] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._outputs: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_output(self, name: str, device_type: str = "cpu", device_id: int = 0) -> None:
        _require_host(device_type)
        self._targets[name] = None

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()

    def synchronize_inputs(self) -> None:
        """Not needed: a run returns when it is done."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [output.numpy().copy() for output in self._outputs]

    def _deliver(self, results: Sequence[NDArray[Any]]) -> None:
        if not self._targets:
            raise ArgumentError("no output is bound")
        self._outputs = []
        for target, result in zip(self._targets.values(), results, strict=True):
            if target:
                target.update_inplace(result)
            self._outputs.append(target or OrtValue(result))
