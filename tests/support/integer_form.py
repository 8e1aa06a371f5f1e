"""Rewrites a QDQ model with QLinear operators, whose references sum in integers as the fast path does."""

import onnx
from onnx import helper

MICROSOFT = "com.microsoft"
INTEGER_OPS = {
    "Conv": ("QLinearConv", ""),
    "MatMul": ("QLinearMatMul", ""),
    "Gemm": ("QGemm", MICROSOFT),
    "AveragePool": ("QLinearAveragePool", MICROSOFT),
    "GlobalAveragePool": ("QLinearGlobalAveragePool", MICROSOFT),
}
SUMS_WITHOUT_ONE = {"ConvTranspose", "ReduceMean"}


def integer_nodes(source, rectified, quantise, producers):
    operands = [list(producers[name].input) for name in source.input]
    inputs, bias = [name for triple in operands[:2] for name in triple], operands[2][:1] if len(operands) > 2 else []
    encoding, (result,) = list(quantise.input[1:]), quantise.output
    inputs += (bias or [""]) + encoding if source.op_type == "Gemm" else encoding + bias
    op, domain = INTEGER_OPS[source.op_type]
    node = helper.make_node(op, inputs, [f"{result}_signed" if rectified else result], domain=domain)
    node.attribute.extend(source.attribute)
    return [node, helper.make_node("Max", [node.output[0], encoding[1]], [result])] if rectified else [node]


def integer_form(model):
    """None if the model holds a sum that has no such operator."""
    if any(node.op_type in SUMS_WITHOUT_ONE for node in model.graph.node):
        return None
    producers = {name: node for node in model.graph.node for name in node.output}
    nodes = []
    for node in model.graph.node:
        source = producers.get(node.input[0]) if node.op_type == "QuantizeLinear" else None
        rectified = source is not None and source.op_type == "Relu"
        source = producers[source.input[0]] if rectified else source
        is_sum = source is not None and source.op_type in INTEGER_OPS
        nodes += integer_nodes(source, rectified, node, producers) if is_sum else [node]
    result = onnx.ModelProto()
    result.CopyFrom(model)
    del result.graph.node[:]
    result.graph.node.extend(nodes)
    result.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return result
