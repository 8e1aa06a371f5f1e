"""Checks each layer of a quantised model alone, so that one-step differences cannot compound.

The model is rewritten twice. The tapped copy also outputs the tensors between layers, and the oracle runs it. In the
cut copy those tensors' readers take new inputs instead, which are fed the oracle's values, and Lamina runs it.
"""

import copy

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from support import run_lamina, run_litert, run_ort
from support.onnx_models import with_unsigned_weights
from support.tflite_builder import pack, unpack


def _onnx_taps(graph, inputs, hybrid):
    varying, taps = set(inputs), {}
    for node in graph.node:
        if varying.isdisjoint(node.input):
            continue
        varying.update(node.output)
        if hybrid and node.op_type == "DynamicQuantizeLinear" and node.input[0] not in inputs:
            taps[node.input[0]] = True
        elif node.op_type.startswith(("QuantizeLinear", "QLinear")):
            taps[node.output[0]] = True
    return [name for name in taps if name not in {value.name for value in graph.output}]


def _onnx_layers(model, feed):
    proto = onnx.load(model.path)
    graph, named = proto.graph, {port.name: value for port, value in zip(model.inputs, feed, strict=True)}
    taps = _onnx_taps(graph, named, model.kind == "hybrid")
    del graph.value_info[:]
    finals = list(graph.output)
    del graph.output[:]
    graph.output.extend([*map(onnx.helper.make_empty_tensor_value_info, taps), *finals])
    expected = run_ort(with_unsigned_weights(proto), named)
    for name, output, value in zip(taps, graph.output, expected, strict=False):
        element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        output.CopyFrom(onnx.helper.make_tensor_value_info(name, element, value.shape))
        graph.input.append(onnx.helper.make_tensor_value_info(f"{name}/given", element, value.shape))
        named[f"{name}/given"] = value
    for node in graph.node:
        node.input[:] = [f"{name}/given" if f"{name}/given" in named else name for name in node.input]
    return [output.name for output in graph.output], run_lamina(proto, named), expected


def _tflite_taps(tree, hybrid):
    graph, taps = tree.subgraphs[0], {}
    varying = set(graph.inputs)
    for op in graph.operators:
        if varying.isdisjoint(op.inputs):
            continue
        varying.update(op.outputs)
        code = tree.operatorCodes[op.opcodeIndex]
        if hybrid and max(code.builtinCode, code.deprecatedBuiltinCode) == schema.BuiltinOperator.CONV_2D:
            taps.update(dict.fromkeys([op.inputs[0], op.outputs[0]]))
        elif graph.tensors[op.outputs[0]].type in (schema.TensorType.INT8, schema.TensorType.UINT8):
            taps.update(dict.fromkeys(op.outputs))
    return [index for index in taps if index not in graph.inputs and index not in graph.outputs]


def _run_hybrid(content, feed):
    """LiteRT's kernels round a hybrid layer's input in several ways, which differ by more than a step. Lamina's is that
    of the reference kernel for per-channel weights, so a lone scale is repeated for each channel."""
    tree = unpack(content)
    for tensor in tree.subgraphs[0].tensors:
        encoding = tensor.quantization
        if tensor.type == schema.TensorType.INT8 and len(encoding.scale) == 1:
            encoding.scale, encoding.zeroPoint = np.repeat(encoding.scale, tensor.shape[0]), [0] * tensor.shape[0]
            encoding.scale[-1] = np.nextafter(encoding.scale[0], np.float32(1))  # equal scales count as one
    return run_litert(pack(tree), feed, "BUILTIN_REF")


def _tflite_layers(model, feed):
    tree = unpack(model.path.read_bytes())
    graph, taps = tree.subgraphs[0], _tflite_taps(tree, model.kind == "hybrid")
    tree.signatureDefs = None
    graph.outputs = [*taps, *graph.outputs]
    expected = _run_hybrid(pack(tree), feed) if model.kind == "hybrid" else run_litert(pack(tree), feed)
    given = {index: len(graph.tensors) + position for position, index in enumerate(taps)}
    for index in taps:
        graph.tensors.append(copy.copy(graph.tensors[index]))
        graph.tensors[-1].name += b"/given"
    graph.inputs = [*graph.inputs, *given.values()]
    for op in graph.operators:
        op.inputs = [given.get(index, index) for index in op.inputs]
    names = [graph.tensors[index].name.decode() for index in graph.outputs]
    return names, run_lamina(pack(tree), [*feed, *expected[: len(taps)]]), expected


def _steps(actual, expected):
    """A float tensor's step is the one that its next layer would quantise it with."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    step = max(np.ptp(np.append(expected, 0)) / 255, 1e-30) if expected.dtype.kind == "f" else 1
    return float(np.abs(actual.astype(np.float32) - expected).max() / step)


def layer_steps(model, feed):
    """By how many steps each layer differs from the oracle's, in running order."""
    names, actual, expected = (_onnx_layers if model.is_onnx else _tflite_layers)(model, feed)
    return {name: _steps(one, other) for name, one, other in zip(names, actual, expected, strict=True)}
