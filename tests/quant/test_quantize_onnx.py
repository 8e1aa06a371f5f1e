"""`lamina quantize` on ONNX: standard QDQ files that stay near the float model in ONNX Runtime and in Lamina."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper
from small_networks import Network, examples, save_examples, weights, worst_error

from support import make_model, relative_error, run_ort

UNEVEN = np.float32([40, 1, 0.5, 0.2, 1, 0.3, 2, 0.4])


def residual(net):
    x = net("Relu", net.conv("x", 4, 8, 3))
    norm = [1 + weights(8) / 4, weights(8), weights(8, seed=2), np.full(8, 0.7, np.float32)]
    y = net("Relu", net("Add", x, net("BatchNormalization", net.conv(x, 8, 8, 3), *norm)))
    y = net("Flatten", net("GlobalAveragePool", net("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])))
    return net("Gemm", y, weights(5, 8), weights(5), transB=1)


def excited(net):
    x = net("HardSwish", net.conv("x", 4, 8, 3))
    gate = net("HardSigmoid", net.conv(net("ReduceMean", x, axes=[2, 3]), 8, 8))
    return net.conv(net("Clip", net.conv(net("Mul", x, gate), 8, 8, 3, group=8), 0.0, 6.0), 8, 3)


def cross_stage(net):
    left, right = net("Split", net.silu(net.conv("x", 4, 8, sizes=UNEVEN / 8)), [4, 4], axis=1, outputs=2)
    joined = net("Concat", left, right, net("Add", right, net.silu(net.conv(right, 4, 4, 3))), axis=1)
    return net.conv(net("Resize", joined, "", np.float32([1, 1, 2, 2])), 12, 6, 3, group=2)


def upsampling(net):
    x = net("PRelu", net.conv(net("Div", net("Sub", "x", 0.5), 0.8), 4, 8, 3), weights(8, 1, 1) / 4)
    x = net("Pad", x, [0, 0, 1, 1, 0, 0, 1, 1])
    return net("ConvTranspose", x, weights(8, 3, 2, 2), strides=[2, 2])


def attending(net):
    x = net("Transpose", net("Reshape", net.conv("x", 4, 8), [1, 8, -1]), perm=[0, 2, 1])
    x = net("LayerNormalization", x, np.ones(8, np.float32))
    query = net("Add", net("MatMul", x, weights(8, 8) / 3), weights(8))
    return net("MatMul", net("Softmax", net("MatMul", query, net("Transpose", x, perm=[0, 2, 1]))), x)


def shared_weights(net):
    filters = net("Identity", weights(4, 4, 1, 1))
    return net("Conv", net("LeakyRelu", net("Conv", "x", filters)), filters)


@pytest.mark.parametrize("flags", [[], ["--per-tensor"], ["--symmetric"]], ids=str)
@pytest.mark.parametrize("build", [residual, excited, cross_stage, upsampling, attending, shared_weights])
def test_blocks_become_standard_qdq(quantise, build, flags):
    net = Network()
    model = net.model(build(net))
    path = quantise(model, examples(), *flags).path
    graph = onnx.load(path).graph
    onnx.checker.check_model(path, full_check=True)
    makers = {node.output[0]: node for node in graph.node}
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in (node for node in graph.node if node.op_type in ("Conv", "ConvTranspose", "Gemm")):
        activations, filters = (makers[name] for name in node.input[:2])
        assert activations.op_type == filters.op_type == "DequantizeLinear"
        assert constants[activations.input[2]].dtype == constants[filters.input[0]].dtype == np.int8
        assert (constants[filters.input[1]].size == 1) == ("--per-tensor" in flags)
        assert "--symmetric" not in flags or constants[activations.input[2]] == 0
    assert worst_error(model, path) < 0.05


@pytest.mark.parametrize("activation", ["Relu", "HardSwish", "SiLU"])
def test_a_large_channel_does_not_drown_the_others(quantise, activation):
    """Under one scale the small channels would get a few steps each, and the error would pass 10%."""
    net = Network()
    x = net.conv("x", 4, 8, 3, sizes=UNEVEN)
    x = net.silu(x) if activation == "SiLU" else net(activation, x)
    model = net.model(net.conv(x, 8, 8, 3, group=8, sizes=1 / UNEVEN))
    assert worst_error(model, quantise(model, examples(count=64)).path) < 0.05


def gated(activation):
    """The small channels vary little around a large offset, which the next layer takes away."""
    net = Network()
    x = net("Conv", "x", weights(8, 4, 1, 1) * UNEVEN.reshape(8, 1, 1, 1), np.float32([0] + [1] * 7), name="first")
    x = net.silu(x) if activation == "SiLU" else net(activation, x)
    return net.model(net.conv(x, 8, 8, 3, group=8, sizes=1 / UNEVEN, name="last"))


def rounded(path):
    """The operators whose results are quantised."""
    nodes = onnx.load(path).graph.node
    inputs = {node.input[0] for node in nodes if node.op_type == "QuantizeLinear"}
    return [node.op_type for node in nodes if node.output[0] in inputs]


@pytest.mark.parametrize("activation", ["HardSwish", "SiLU"])
def test_a_gate_rounds_once_unless_the_device_has_only_integers(quantise, activation):
    model, inputs = gated(activation), examples(count=64)
    default = quantise(model, inputs).path
    assert rounded(default) == ["Mul", "Conv"]
    for flags in (["--head", "int8"], ["--target", "kl720"]):
        integer = quantise(model, inputs, *flags).path
        assert len(rounded(integer)) == 5 and worst_error(model, default) < worst_error(model, integer)


def test_rounding_errors_cancel_where_inputs_move_together(quantise):
    """All inputs are equal, and rounded one by one, the 63 small weights would all become zero."""
    net = Network((1, 64, 8, 8))
    model = net.model(net("Conv", "x", np.float32([1] + [0.003] * 63).reshape(1, 64, 1, 1)))
    inputs = [np.repeat(x, 64, 1) for x in examples((1, 1, 8, 8), 17)]
    assert worst_error(model, quantise(model, inputs[:16]).path, inputs[16:]) < 0.03


def test_names_metadata_and_free_dimensions_survive(quantise):
    net = Network(("batch", 4, "height", "width"))
    features = net("Relu", net.conv("x", 4, 8, 3))
    model = net.model(net.conv(features, 8, 2, 3), features, opset=11)
    helper.set_model_props(model, {"author": "someone"})
    path = quantise(model, examples() + examples((2, 4, 8, 16), 4)).path
    written = onnx.load(path)
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)
    assert model.metadata_props[0] in written.metadata_props
    assert worst_error(model, path, examples((3, 4, 20, 9), 1)) < 0.03


def test_a_layer_whose_shape_depends_on_the_data_stays_in_float(quantise):
    net = Network()
    rows = net("Reshape", net("Transpose", net.silu(net.conv("x", 4, 8)), perm=[0, 2, 3, 1]), [-1, 8])
    picked = net("Compress", rows, net("Greater", net("Reshape", "x", [-1]), 2.0), axis=0)
    picked = net("Concat", net("Slice", rows, [0], [3]), picked, axis=0)
    model = net.model(net("MatMul", picked, weights(8, 5), name="late"))
    path, summary, _ = quantise(model, examples())
    assert ("late", "float32") in precisions(summary) and worst_error(model, path) < 0.05


def test_float16_keeps_its_ports(quantise):
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"]), helper.make_node("Relu", ["c"], ["y"])]
    inputs = [np.float16(x) for x in examples(count=9)]
    model = make_model(nodes, {"x": inputs[0]}, ["y"], {"w": np.float16(weights(6, 4, 3, 3))})
    path = quantise(model, inputs[:8]).path
    assert run_ort(path, inputs[8:])[0].dtype == np.float16
    assert worst_error(model, path, inputs[8:]) < 0.03


def test_each_input_has_its_own_folder(quantise, tmp_path):
    nodes = [helper.make_node("Conv", [name, "w"], [f"{name}1"]) for name in "xz"]
    nodes.append(helper.make_node("Sub", ["x1", "z1"], ["y"]))
    model = make_model(nodes, dict(zip("xz", examples(count=2), strict=True)), ["y"], {"w": weights(3, 4, 3, 3)})
    assert "input 'z' needs examples" in quantise(model, examples(), status=2).stderr
    save_examples(tmp_path / "z", [5 * x for x in examples(seed=3)])
    assert "must go together" in quantise(model, examples(count=3), "--calib", f"z={tmp_path}/z", status=1).stderr
    x, z = examples(count=2, seed=9)
    assert worst_error(model, quantise(model, examples(), "--calib", f"z={tmp_path}/z").path, [x, 5 * z]) < 0.03


def fragile(offset=30):
    """The layer "loud" adds an offset that the next takes away, and its steps are made for the offset."""
    net = Network()
    x = net("Tanh", net.conv("x", 4, 4, 3, name="first"))
    x = net("Conv", x, weights(4, 4, 1, 1), np.full(4, offset, np.float32), name="loud")
    return net.model(net.conv(net("Tanh", net("Sub", x, float(offset))), 4, 4, name="last"))


def precisions(summary):
    return [(layer["name"], layer["precision"]) for layer in summary["layers"]]


def test_the_summary_is_true_and_ranks_the_worst_layer_first(quantise):
    model, inputs = fragile(), examples()
    path, summary, _ = quantise(model, inputs)
    got, wanted = (np.stack([run_ort(one, [x])[0] for x in inputs[3::4]]) for one in (path, model))
    assert (summary["calibrated_on"], summary["held_out"]) == (12, 4)
    assert summary["agreement"]["outputs"][0]["error"] == pytest.approx(relative_error(got, wanted), rel=0.05)
    assert (summary["before"]["bytes"], summary["after"]["bytes"]) == (model.ByteSize(), path.stat().st_size)
    assert summary["layers"][0]["name"] == "loud"
    assert summary["layers"][0]["damage"] > 3 * summary["layers"][1]["damage"]


def test_damage_is_the_error_with_one_layer_in_int8(quantise):
    """One output is made before the later layers, which cannot change it, and another joins two branches."""
    net = Network()
    early = net("Tanh", net.conv("x", 4, 4, name="first"))
    late = net("Tanh", net.conv(early, 4, 4, 3, name="second"))
    model, inputs = net.model(early, net("Add", net.conv(late, 4, 4, name="third"), early)), examples()
    for layer in quantise(model, inputs).summary["layers"]:
        others = ",".join({"first", "second", "third"} - {layer["name"]})
        outputs = quantise(model, inputs, "--keep-float", others).summary["agreement"]["outputs"]
        assert layer["damage"] == pytest.approx(np.sqrt(np.mean([one["error"] ** 2 for one in outputs])), rel=0.25)


@pytest.mark.parametrize("side", [12, 200])
def test_a_range_is_the_same_for_any_size_of_tensor(quantise, side):
    """Large tensors are counted in another way. An input keeps its whole range, here from -1 to 3."""
    net = Network((1, 1, side, side))
    inputs = examples(net.shape, 3)
    inputs[1].flat[[5, -1]] = -1, 3
    constants = onnx.load(quantise(net.model(net.conv("x", 1, 2)), inputs).path).graph.initializer
    scale = next(onnx.numpy_helper.to_array(tensor) for tensor in constants if tensor.name == "x/int8/scale")
    assert scale == pytest.approx(4 / 255)


def test_max_loss_keeps_only_the_layer_at_fault_in_float(quantise):
    assert quantise(fragile(), examples()).summary["loss_percent"] > 3
    path, summary, _ = quantise(fragile(), examples(), "--max-loss", 3)
    assert [name for name, precision in precisions(summary) if precision != "int8"] == ["loud"]
    assert summary["loss_percent"] <= 3 and worst_error(fragile(), path) < 0.03
    assert ("loud", "float32") in precisions(quantise(fragile(), examples(), "--keep-float", "loud").summary)


def test_a_loss_that_cannot_be_met_fails_the_gate(quantise):
    assert "was not written" in quantise(fragile(), examples(), "--max-loss", 0.001, status=3).stderr


def test_a_collapsed_result_is_an_error_that_max_loss_mends(quantise):
    assert "has collapsed" in quantise(fragile(3000), examples(), status=1).stderr
    assert worst_error(fragile(3000), quantise(fragile(3000), examples(), "--max-loss", 5).path) < 0.05


@pytest.mark.parametrize("flags", [[], ["--head", "int8"]], ids=str)
@pytest.mark.parametrize("activation", ["Relu", "SiLU"])
def test_eval_does_not_take_equalised_channels_for_errors(cli, quantise, activation, flags):
    folder = quantise(gated(activation), examples(count=64), *flags).path.parent
    for one, other in [("int8", "float"), ("float", "int8")]:
        arguments = [folder / f"{one}.onnx", "--against", folder / f"{other}.onnx", "--data", folder / "examples"]
        layers = json.loads(cli("eval", *arguments, "--format", "json").stdout)["agreement"]["layers"]
        assert len(layers) >= 3 and all(1e-4 < layer["error"] < 0.08 for layer in layers), layers
    assert "a scale of its own" in cli("eval", *arguments).stdout


def test_eval_pairs_its_layers_with_the_float_model(cli, quantise):
    folder = quantise(fragile(), examples()).path.parent
    arguments = ["--against", folder / "float.onnx", "--data", folder / "examples", "--format", "json"]
    agreement = json.loads(cli("eval", folder / "int8.onnx", *arguments).stdout)["agreement"]
    assert agreement["parts_at"]["name"] == "first"
    assert {"loud", "last"} <= {layer["name"] for layer in agreement["layers"]}
