"""How far float16 storage alone moves a model's results, which is what `--precision fast` on a GPU is judged by."""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from .measure import FLOAT16_TOLERANCE


def with_halves(model):
    """A float32 model whose weights, and the inputs of whose inner products, have been through float16."""
    result = ModelProto()
    result.CopyFrom(model)
    graph, nodes = result.graph, []
    constants, given = {tensor.name: tensor for tensor in graph.initializer}, {value.name for value in graph.input}
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm"):
            weights = constants[node.input[1]]
            rounded = numpy_helper.to_array(weights).astype(np.float16).astype(np.float32)
            weights.CopyFrom(numpy_helper.from_array(rounded, weights.name))
            if node.input[0] not in given:
                narrow, wide = f"{node.output[0]}/narrow", f"{node.output[0]}/wide"
                nodes.append(helper.make_node("Cast", node.input[:1], [narrow], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [narrow], [wide], to=TensorProto.FLOAT))
                node.input[0] = wide
        nodes.append(node)
    result.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return result


def half_tolerance(error_with_halves):
    """Roundings differ from one engine to another, so twice the oracle's own error is allowed."""
    return max(2 * error_with_halves, FLOAT16_TOLERANCE)
