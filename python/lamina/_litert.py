"""LiteRT's interface."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ._engine import Device, Engine, Fuse, Precision
from ._errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._core import Port


class OpResolverType(enum.Enum):
    """Chooses among LiteRT's own kernels, and so has no effect."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: object = None) -> NoReturn:
    """Fails with a ValueError, as LiteRT does for a missing library, so that a script's own fall-back is taken."""
    raise ArgumentError(f"Lamina runs models itself and loads no delegate such as {library}")


def _zeros(port: Port, shape: Sequence[int] | None = None) -> NDArray[Any]:
    """A free dimension starts at the file's default, as in LiteRT."""
    if shape is None:
        shape = port["default_shape"] or ()
    return np.zeros(shape, port["type"] or "float32")


class Interpreter(Engine):
    """Runs a TFLite or ONNX model through stored input and output tensors. One thread uses it at a time.

    `num_threads` defaults to as many as the process may use. LiteRT's other arguments choose among its own kernels,
    and have no effect.
    """

    _RESIZABLE = True  # `set_tensor` checks the shapes

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = None,
        *,
        precision: Precision = "default",
        isa: str | None = None,
        fuse: Fuse = "all",
        device: Device = "cpu",
        **experimental: object,
    ) -> None:
        for name in experimental:
            if not name.startswith("experimental_"):
                raise TypeError(f"Interpreter() got an unexpected keyword argument {name!r}")
        source = model_content if model_path is None else model_path
        if source is None or (model_path is not None and model_content is not None):
            raise ArgumentError("give either model_path or model_content")
        if experimental_delegates:
            raise UnsupportedError("Lamina runs models itself and takes no delegates")
        super().__init__(source, max(num_threads or 0, 0), precision, isa, fuse, device)
        self._inputs = {port["index"]: port for port in self._model["inputs"]}
        self._tensors = {port["index"]: _zeros(port) for port in self._model["outputs"] + self._model["inputs"]}

    def allocate_tensors(self) -> None:
        """Plans for the inputs' present shapes."""
        shapes = self._session.prepare([self._tensors[index] for index in self._inputs])
        for port, shape in zip(self._model["outputs"], shapes, strict=True):
            if port["index"] not in self._inputs:
                self._tensors[port["index"]] = _zeros(port, shape)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [self._details(port) for port in self._model["inputs"]]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [self._details(port) for port in self._model["outputs"]]

    def get_tensor_details(self) -> list[dict[str, Any]]:
        """Inputs and outputs only: the tensors between them are fused away."""
        return self.get_input_details() + self.get_output_details()

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        """With `strict`, only free dimensions may change."""
        port, shape = self._input(input_index), [int(extent) for extent in tensor_size]
        declared = port["shape"] or ()
        if strict and (
            len(shape) != len(declared) or any(0 <= old != new for old, new in zip(declared, shape, strict=True))
        ):
            raise ArgumentError(f"input '{port['name']}' has shape {list(declared)}, which {shape} does not fit")
        self._tensors[input_index] = _zeros(port, shape)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value` into an input."""
        name, tensor, array = self._input(tensor_index)["name"], self._tensors[tensor_index], np.asarray(value)
        if array.dtype != tensor.dtype or array.shape != tensor.shape:
            raise ArgumentError(
                f"input '{name}' is {tensor.dtype}{list(tensor.shape)}, not {array.dtype}{list(array.shape)}"
            )
        tensor[...] = array

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an input or output."""
        if subgraph_index:
            raise ArgumentError("only the main graph's inputs and outputs can be read")
        return self.tensor(tensor_index)().copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that returns the tensor itself, to read or fill without a copy."""
        if tensor_index not in self._tensors:
            raise ArgumentError(f"tensor {tensor_index} is not an input or output; those are {sorted(self._tensors)}")
        return lambda: self._tensors[tensor_index]

    def invoke(self) -> None:
        outputs = self._session.run([self._tensors[index] for index in self._inputs])
        for port, output in zip(self._model["outputs"], outputs, strict=True):
            self._tensors[port["index"]] = output

    def reset_all_variables(self) -> None:
        """Lamina runs no model with variables, so this has no effect."""

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """Empty for a file with none, which scripts take as the mark of a TensorFlow 1 model."""
        if not self._model["signature"]:
            return {}
        runner = SignatureRunner(self)
        return {runner.key: {"inputs": sorted(runner.inputs), "outputs": sorted(runner.outputs)}}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        runner = SignatureRunner(self)
        if signature_key not in (None, runner.key):
            raise ArgumentError(f"no signature is named {signature_key!r}; the model has {runner.key!r}")
        return runner

    def _input(self, index: int) -> Port:
        if index not in self._inputs:
            raise ArgumentError(f"tensor {index} is not an input; those are {list(self._inputs)}")
        return self._inputs[index]

    def _details(self, port: Port) -> dict[str, Any]:
        tensor, count = self._tensors[port["index"]], int(port["scale"] != 0)
        return {
            "name": port["name"],
            "index": port["index"],
            "shape": np.array(tensor.shape, np.int32),
            "shape_signature": np.array(port["shape"] or tensor.shape, np.int32),
            "dtype": tensor.dtype.type,
            "quantization": (port["scale"], port["zero_point"]),
            "quantization_parameters": {
                "scales": np.full(count, port["scale"], np.float32),
                "zero_points": np.full(count, port["zero_point"], np.int32),
                "quantized_dimension": 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }


class SignatureRunner:
    """Calls a model with named inputs, and returns named outputs."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.key = interpreter._model["signature"] or "serving_default"
        self.inputs = {port["alias"]: port for port in interpreter._model["inputs"]}
        self.outputs = {port["alias"]: port for port in interpreter._model["outputs"]}

    def __call__(self, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        if inputs.keys() != self.inputs.keys():
            raise ArgumentError(f"the signature's inputs are {list(self.inputs)}, but {list(inputs)} were given")
        outputs = self._interpreter._session.run([inputs[name] for name in self.inputs])
        return dict(zip(self.outputs, outputs, strict=True))

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(port) for name, port in self.inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._interpreter._details(port) for name, port in self.outputs.items()}
