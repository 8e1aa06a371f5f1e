"""`lamina quantize` on TFLite: full-integer files that LiteRT runs."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from small_networks import examples, weights, worst_error

from support import litert_interpreter, relative_error, run_interpreter, run_litert
from support.tflite_builder import ModelBuilder, Tensor, constant, table, unpack

SHAPE = (1, 12, 12, 4)
NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
WINDOW = {"strideW": 1, "strideH": 1, "dilationWFactor": 1, "dilationHFactor": 1}


class Network(ModelBuilder):
    def __init__(self, storage="float32"):
        super().__init__()
        self.storage = storage
        self.x = self.input(Tensor(shape=SHAPE, name="image"))

    def __call__(self, name, inputs, options=None, channels=8):
        return self.operator(name, inputs, [Tensor(shape=(*SHAPE[:3], channels))], options)[0]

    def stored(self, values):
        if self.storage == "float16":
            return self.operator("DEQUANTIZE", [np.float16(values)], [Tensor(shape=values.shape)])[0]
        if self.storage == "hybrid":
            scale = np.abs(values).max() / 127
            return constant(np.int8(np.round(values / scale)), scale=scale)
        return values

    def conv(self, x, ins, sizes=1, activation=0):
        filters = weights(8, 3, 3, ins, seed=len(self.graph.tensors)) * np.float32(sizes).reshape(-1, 1, 1, 1)
        options = table("Conv2DOptions", **WINDOW, fusedActivationFunction=activation)
        return self("CONV_2D", [x, self.stored(filters), weights(8) / 4], options)


def network(storage="float32"):
    net = Network(storage)
    x = net.conv(net.x, 4, sizes=[12, 1, 1, 1, 1, 1, 1, 1])
    x = net("MUL", [x, net("LOGISTIC", [x])], table("MulOptions"))
    filters = weights(8, 3, 3).transpose(1, 2, 0)[None] / np.float32([12, 1, 1, 1, 1, 1, 1, 1])
    x = net("DEPTHWISE_CONV_2D", [x, filters, weights(8)], table("DepthwiseConv2DOptions", **WINDOW, depthMultiplier=1))
    y = net("ADD", [x, net.conv(x, 8, activation=schema.ActivationFunctionType.RELU6)], table("AddOptions"))
    y = net("CONCATENATION", [y, net("TANH", [x])], table("ConcatenationOptions", axis=3), 16)
    pooled = net.operator("MEAN", [y, [1, 2]], [Tensor(shape=(1, 16))], table("ReducerOptions"))[0]
    logits = net.operator(
        "FULLY_CONNECTED", [pooled, weights(3, 16), None], [Tensor(shape=(1, 3))], table("FullyConnectedOptions")
    )
    net.metadata("note", b"kept")
    return net.finish(
        [y, *net.operator("SOFTMAX", logits, [Tensor(shape=(1, 3), name="scores")], table("SoftmaxOptions", beta=1))]
    )


def operators(path):
    """Each one's name, version, and whether it touches a float tensor."""
    model = unpack(path.read_bytes())
    graph = model.subgraphs[0]
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        types = [graph.tensors[index].type for index in [*operator.inputs, *operator.outputs] if index >= 0]
        yield NAMES[code.builtinCode], code.version, schema.TensorType.FLOAT32 in types


def in_float(path):
    return {name for name, _, is_float in operators(path) if is_float} - {"QUANTIZE", "DEQUANTIZE"}


@pytest.mark.parametrize("flags", [[], ["--per-tensor"]], ids=str)
@pytest.mark.parametrize("storage", ["float32", "float16", "hybrid"])
def test_every_operator_becomes_integer(cli, quantise, storage, flags):
    """A hybrid file, whose activations are float, is also called what it is."""
    model = network(storage)
    path = quantise(model, examples(SHAPE), *flags).path
    assert not in_float(path)
    assert {version for name, version, _ in operators(path) if name.endswith("CONV_2D")} == {3}
    assert worst_error(model, path, examples(SHAPE, 1, seed=9)) < 0.05
    assert '"kind": "int8"' in cli("inspect", path, "--format", "json").stdout
    assert ('"kind": "hybrid"' in cli("inspect", path.with_stem("float"), "--format", "json").stdout) == (
        storage == "hybrid"
    )
    assert b"note" in [entry.name for entry in unpack(path.read_bytes()).metadata]


@pytest.mark.parametrize("io", ["int8", "uint8"])
def test_ports_can_be_bytes_and_keep_their_names(quantise, io):
    interpreter = litert_interpreter(quantise(network(), examples(SHAPE), "--io", io).path)
    (image,), scores = interpreter.get_input_details(), interpreter.get_output_details()[1]
    assert [(port["name"], port["dtype"]) for port in (image, scores)] == [
        ("image", np.dtype(io)),
        ("scores", np.dtype(io)),
    ]
    x, (scale, zero) = examples(SHAPE, 1, seed=9)[0], image["quantization"]
    stored = np.clip(np.round(x / scale) + zero, np.iinfo(io).min, np.iinfo(io).max).astype(io)
    scale, zero = scores["quantization"]
    got = (np.float32(run_interpreter(interpreter, [stored])[1]) - zero) * scale
    assert relative_error(got, run_litert(network(), [x])[1]) < 0.03


def test_an_operator_with_no_int8_kernel_stays_float_and_is_named(quantise):
    net = Network()
    model = net.finish([net.conv(net("SIN", [net.conv(net.x, 4)]), 8)])
    path, summary, _ = quantise(model, examples(SHAPE))
    assert in_float(path) == {"SIN"} and summary["float_operators"] == {"SIN": 1}
    assert worst_error(model, path, examples(SHAPE, 1, seed=9)) < 0.03


@pytest.mark.parametrize(("box_range", "head_in_float"), [(1.0, False), (640.0, True)])
def test_the_head_is_float_only_where_scores_would_collapse(quantise, box_range, head_in_float):
    net = Network()
    boxes = net("MUL", [net("LOGISTIC", [net.conv(net.x, 4)]), np.full(8, box_range, np.float32)], table("MulOptions"))
    parts = [boxes, net("LOGISTIC", [net.conv(net.x, 4)])]
    model = net.finish([net("CONCATENATION", parts, table("ConcatenationOptions", axis=3), 16)])
    path, feed = quantise(model, examples(SHAPE)).path, examples(SHAPE, 1, seed=9)
    assert ("CONCATENATION" in in_float(path)) == head_in_float and "CONV_2D" not in in_float(path)
    assert np.abs(run_litert(path, feed)[0] - run_litert(model, feed)[0])[..., 8:].max() < 0.03
    if head_in_float:
        assert "scores have collapsed" in quantise(model, examples(SHAPE), "--head", "int8", status=1).stderr
