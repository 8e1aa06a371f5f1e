"""Builds an ONNX graph as torch would export it, running a sample through it to scale the random weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper, shape_inference

OPSET = 17


class Value(NamedTuple):
    name: str
    sample: np.ndarray  # channels, height, width


def _windows(sample: np.ndarray, kernel: int, stride: int, pad: int, fill: float) -> np.ndarray:
    padded = np.pad(sample, ((0, 0), (pad, pad), (pad, pad)), constant_values=fill)
    return sliding_window_view(padded, (kernel, kernel), axis=(1, 2))[:, ::stride, ::stride]


def _window_attributes(kernel: int, stride: int, pad: int) -> dict[str, list[int]]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4, "dilations": [1, 1]}


class Builder:
    def __init__(self, sample: np.ndarray, seed: int) -> None:
        self.input = Value("input", sample[0])
        self._random = np.random.default_rng(seed)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, op: str, *inputs: str | np.ndarray | np.generic, outputs: int = 1, **attributes: Any) -> Any:
        """Returns the output's name, or a list of them. An array among the inputs becomes a constant."""
        name = f"/{op}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else f"{name}_input_{index}" for index, value in enumerate(inputs)]
        for value, value_name in zip(inputs, names, strict=True):
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(np.asarray(value), value_name))
        results = [f"{name}_output_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, names, results, name, **attributes))
        return results if outputs > 1 else results[0]

    def conv(
        self, x: Value, channels: int, kernel: int = 1, stride: int = 1, *, depthwise: bool = False, shift: float = 0.2
    ) -> Value:
        """With a batch normalisation folded in: each channel has its own gain, and a bias around `shift`."""
        pad = (kernel - 1) // 2
        weight = self._random.standard_normal((channels, 1 if depthwise else len(x.sample), kernel, kernel), np.float32)
        windows = _windows(x.sample, kernel, stride, pad, 0)
        if depthwise:
            sums = np.einsum("chwij,cij->chw", windows, weight[:, 0])
        else:
            sums = np.tensordot(weight, windows, ((1, 2, 3), (0, 3, 4)))
        # Removing the whole mean would make the network chaotic, as no trained one is.
        centre = 0.5 * sums.mean((1, 2))
        sums -= centre[:, None, None]
        gain = (self._random.lognormal(0, 0.25, channels) / np.sqrt(np.mean(sums**2))).astype(np.float32)
        bias = self._random.normal(shift, 0.3, channels).astype(np.float32)
        name = self.node(
            "Conv",
            x.name,
            weight * gain[:, None, None, None],
            bias - centre * gain,
            group=channels if depthwise else 1,
            **_window_attributes(kernel, stride, pad),
        )
        return Value(name, sums * gain[:, None, None] + bias[:, None, None])

    def relu(self, x: Value) -> Value:
        return Value(self.node("Relu", x.name), np.maximum(x.sample, 0))

    def relu6(self, x: Value) -> Value:
        return Value(self.node("Clip", x.name, np.float32(0), np.float32(6)), np.clip(x.sample, 0, 6))

    def silu(self, x: Value) -> Value:
        return Value(self.node("Mul", x.name, self.node("Sigmoid", x.name)), x.sample / (1 + np.exp(-x.sample)))

    def add(self, a: Value, b: Value) -> Value:
        return Value(self.node("Add", a.name, b.name), a.sample + b.sample)

    def concat(self, *parts: Value) -> Value:
        names, samples = zip(*parts, strict=True)
        return Value(self.node("Concat", *names, axis=1), np.concatenate(samples))

    def max_pool(self, x: Value, kernel: int, stride: int) -> Value:
        name = self.node("MaxPool", x.name, ceil_mode=0, **_window_attributes(kernel, stride, kernel // 2))
        return Value(name, _windows(x.sample, kernel, stride, kernel // 2, -np.inf).max((3, 4)))

    def upsample(self, x: Value) -> Value:
        modes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
        name = self.node("Resize", x.name, "", np.float32([1, 1, 2, 2]), **modes)
        return Value(name, x.sample.repeat(2, 1).repeat(2, 2))

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        return self.node("Reshape", name, np.int64(shape))

    def classify(self, x: Value, classes: int) -> str:
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x.name), axis=1)
        spread = 2 / np.linalg.norm(x.sample.mean((1, 2)))
        weight = self._random.normal(0, spread, (classes, len(x.sample))).astype(np.float32)
        return self.node("Gemm", pooled, weight, self._random.normal(0, 0.05, classes).astype(np.float32), transB=1)

    def finish(self, name: str, **outputs: str) -> ModelProto:
        """Each keyword names the last node's output that it is given."""
        renamed = {old: new for new, old in outputs.items()}
        for node in self._nodes:
            node.output[0] = renamed.get(node.output[0], node.output[0])
        image = helper.make_tensor_value_info(self.input.name, TensorProto.FLOAT, [1, *self.input.sample.shape])
        results = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
        graph = helper.make_graph(self._nodes, name, [image], results, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)
        model = shape_inference.infer_shapes(model, strict_mode=True)
        del model.graph.value_info[:]
        return model
