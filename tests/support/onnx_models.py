"""Small ONNX models, and running any model in Lamina."""

from functools import cache

import numpy as np
import pytest
from onnx import ModelProto, TensorProto, helper, numpy_helper, shape_inference


def _value_info(name, value):
    dtype, shape = value if isinstance(value, tuple) else (value.dtype, value.shape)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes, inputs, outputs, constants=None, opset=17):
    """`inputs` maps each name to an example array or to (dtype, shape). `outputs` is such a map, or a list of names
    whose types and shapes are inferred. `constants` maps names to arrays."""
    declared = isinstance(outputs, dict)
    graph = helper.make_graph(
        nodes,
        "test",
        [_value_info(name, value) for name, value in inputs.items()],
        [
            _value_info(name, outputs[name]) if declared else helper.make_empty_tensor_value_info(name)
            for name in outputs
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [helper.make_opsetid("", opset)] + [helper.make_opsetid(domain, 1) for domain in domains]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets[:1]))
    model.ir_version = max(model.ir_version, 4)  # before 4, constants had to be inputs too
    return model if declared else shape_inference.infer_shapes(model)


def single_node(op, inputs, constants=None, outputs=("y",), opset=17, **attributes):
    """One node that takes `inputs` and then `constants`, in order."""
    node = helper.make_node(op, [*inputs, *(constants or {})], list(outputs), **attributes)
    return make_model([node], inputs, outputs, constants, opset)


# Where each operator takes its weights and their zero point.
_WEIGHT_INPUTS = {
    "DequantizeLinear": (0, 2),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
    "ConvInteger": (1, 3),
    "MatMulInteger": (1, 3),
}


def with_unsigned_weights(model):
    """An equivalent model whose int8 weights are uint8. Without VNNI, ONNX Runtime's sums saturate on signed ones, and
    its own remedy misses the QLinear operators and fails on shared constants."""
    result = ModelProto()
    result.CopyFrom(model)
    signed = {tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == TensorProto.INT8}
    moved = set()
    for node in result.graph.node:
        places = _WEIGHT_INPUTS.get(node.op_type, ())
        if all(place < len(node.input) and node.input[place] in signed for place in places):
            for place in places:
                moved.add(node.input[place])
                node.input[place] += "/unsigned"
    for name in sorted(moved):
        values = numpy_helper.to_array(signed[name]).view(np.uint8) ^ np.uint8(128)
        result.graph.initializer.append(numpy_helper.from_array(np.asarray(values), f"{name}/unsigned"))
    return result


def model_source(model):
    """What a session takes for a ModelProto, a path or bytes."""
    if isinstance(model, ModelProto):
        return model.SerializeToString()
    return model if isinstance(model, bytes) else str(model)


def named(session, feed):
    """`feed` is a dictionary by name, or a list in the model's order."""
    if isinstance(feed, dict):
        return feed
    return dict(zip((port.name for port in session.get_inputs()), feed, strict=True))


def run_lamina(model, feed, threads=1, **options):
    """All outputs of an ONNX or TFLite model. The options are InferenceSession's."""
    import lamina  # here, so that tests of the command need no Python package

    session = lamina.InferenceSession(model_source(model), threads=threads, **options)
    return session.run(None, named(session, feed))


@cache
def isa_caps():
    """The values of the option `isa` but "reference". The engine lists them when given one that it does not know."""
    with pytest.raises(ValueError, match="choose from reference, ") as refusal:
        run_lamina(single_node("Relu", {"x": (np.float32, [1])}), {}, isa="?")
    return str(refusal.value).partition("reference, ")[2].split(", ")
