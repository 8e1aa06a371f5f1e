"""The benchmark's ONNX networks as the PyTorch calls that they were modelled on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

# Each takes the node's attributes, then its inputs.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, x, y: x + y,
    "Clip": lambda _, x, low, high: functional.hardtanh(x, low, high),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": lambda a, x, w, b: functional.conv2d(x, w, b, a["strides"], a["pads"][:2], a["dilations"], a["group"]),
    "Flatten": lambda _, x: x.flatten(1),
    "Gemm": lambda _, x, w, b: functional.linear(x, w, b),
    "GlobalAveragePool": lambda _, x: functional.adaptive_avg_pool2d(x, 1),
    "MaxPool": lambda a, x: functional.max_pool2d(x, a["kernel_shape"], a["strides"], a["pads"][:2]),
    "Mul": lambda _, x, y: x * y,
    "Pow": lambda _, x, y: x**y,
    "Relu": lambda _, x: x.relu(),
    "Reshape": lambda _, x, shape: x.reshape(shape),
    "Resize": lambda _, x, _roi, scales: functional.interpolate(x, scale_factor=scales[2:]),
    "Sigmoid": lambda _, x: x.sigmoid(),
    "SiLU": lambda _, x: functional.silu(x),
    "Split": lambda a, x, sizes: x.split(sizes, a["axis"]),
    "Transpose": lambda a, x: x.permute(a["perm"]),
}


def _with_silu(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """PyTorch has one kernel for what ONNX spells as a Sigmoid and a Mul."""
    result: list[onnx.NodeProto] = []
    for node in nodes:
        gate = result[-1] if result and result[-1].op_type == "Sigmoid" else None
        if gate and node.op_type == "Mul" and list(node.input) == [gate.input[0], gate.output[0]]:
            result[-1] = helper.make_node("SiLU", gate.input, node.output)
        else:
            result.append(node)
    return result


def forward_of(
    model: onnx.ModelProto, device: str, dtype: torch.dtype, layout: torch.memory_format
) -> Callable[..., Any]:
    """A function from a float32 image on `device` to float32 outputs there, which computes in `dtype`."""
    graph, constants = model.graph, {"": None}
    scales = {node.input[2] for node in graph.node if node.op_type == "Resize"}
    for tensor in graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.ndim == 0 or array.dtype.kind != "f" or tensor.name in scales:
            constants[tensor.name] = array.tolist()
        else:
            value = torch.tensor(array, dtype=dtype, device=device)
            constants[tensor.name] = value.contiguous(memory_format=layout) if array.ndim == 4 else value
    calls = [
        (node, partial(OPERATORS[node.op_type], {a.name: helper.get_attribute_value(a) for a in node.attribute}))
        for node in _with_silu(list(graph.node))
    ]

    def forward(image: torch.Tensor) -> list[torch.Tensor]:
        values = constants | {graph.input[0].name: image.to(dtype, memory_format=layout)}
        for node, call in calls:
            result = call(*(values[name] for name in node.input))
            values.update(zip(node.output, result if len(node.output) > 1 else [result], strict=True))
        return [values[output.name].float().contiguous() for output in graph.output]

    return forward
