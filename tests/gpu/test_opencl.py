"""Results on whichever OpenCL device is first: PoCL, where there is no GPU."""

import numpy as np
import pytest
from gpu_checks import NETWORKS, check_on, network, normal, run_on, small_network
from onnx import TensorProto
from onnx.helper import make_node as node

from support import assert_close, make_model, run_lamina, run_ort, single_node
from support.cases import exhaustive

pytestmark = pytest.mark.usefixtures("opencl")


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_stay_on_the_device(name):
    """MobileNetV2 has its full size, at which the test of tuning needs its kernels too."""
    model, feed = network(name, None if name == "mobilenet_v2" else 64)
    steps = check_on("opencl", model, feed)
    moves = [step["op"] for step in steps if step["kernel"] == "transfer"]
    assert moves == ["Upload"] + ["Download"] * len(model.graph.output)
    assert not {"Relu", "Clip", "Add", "Swish", "Layout"} & {step["op"] for step in steps}


@pytest.mark.full
@pytest.mark.parametrize("precision", ["default", "fast"])
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_at_full_size(name, precision):
    check_on("opencl", *network(name), precision=precision)


def check_random_graphs(seeds):
    from graph_maker import RandomGraph

    for seed in seeds:
        graph = RandomGraph(seed)
        model, fuse = graph.model(), ("all", "all", "all", "none")[seed // 2 % 4]
        outputs, steps = run_on("opencl", model, graph.feed, fuse=fuse)
        try:
            assert_close(outputs, (run_lamina if graph.quantised else run_ort)(model, graph.feed))
            assert graph.quantised or all(step["unit"] == "gpu" for step in steps)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error


def test_random_graphs():
    """Odd seeds are int8, and fall back."""
    check_random_graphs([*range(0, 24, 2), 1, 3, 5, 7])


@pytest.mark.full
@pytest.mark.parametrize("first", [*range(24, 48, 4), *exhaustive(range(48, 600, 4))])
def test_more_random_graphs(first):
    check_random_graphs(range(first, first + 4))


X, ROWS = normal(2, 6, 5, 7), normal(3, 5, 12)
ints = lambda *values: np.int64(values)  # noqa: E731
OPERATORS = {
    "conv of one axis": single_node("Conv", {"x": ROWS}, {"w": normal(7, 5, 3)}, strides=[2], pads=[2, 1]),
    "grouped transposed": single_node("ConvTranspose", {"x": X}, {"w": normal(6, 2, 3, 3)}, group=2, strides=[2, 3]),
    "dilated depthwise": single_node("Conv", {"x": X}, {"w": normal(6, 1, 3, 3)}, group=6, dilations=[2, 1]),
    "wide pool": single_node("AveragePool", {"x": X}, kernel_shape=[8, 8], pads=[3, 2, 2, 3]),
    "gemm": single_node(
        "Gemm", {"x": normal(9, 3)}, {"w": normal(9, 5), "c": normal(3, 1)}, transA=1, alpha=2.0, beta=0.5
    ),
    "two computed": single_node("MatMul", {"x": ROWS, "z": normal(12, 4)}),
    "scattered axes": single_node("ReduceL2", {"x": X}, axes=[0, 2], keepdims=0),
    "log softmax": single_node("LogSoftmax", {"x": X}, axis=1),
    "layer norm": single_node("LayerNormalization", {"x": ROWS}, {"s": normal(12), "b": normal(12, seed=1)}),
    "gather": single_node("Gather", {"x": X}, {"i": np.int64([[4, -1], [0, 2]])}, axis=2),
    "pad with a value": single_node("Pad", {"x": X}, {"p": ints(0, 1, -1, 2, 0, 0, 1, 3), "v": np.float32(3)}),
    "cubic": make_model(
        [node("Resize", ["x", "", "", "s"], ["y"], mode="cubic")], {"x": X}, ["y"], {"s": ints(2, 6, 9, 5)}
    ),
    "float16": single_node("Tanh", {"x": X.astype(np.float16)}),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_that_random_graphs_lack(name):
    model = OPERATORS[name]
    types = [value.type.tensor_type for value in model.graph.input]
    feed = [
        normal(*(dim.dim_value for dim in kind.shape.dim)).astype(
            "f2" if kind.elem_type == TensorProto.FLOAT16 else "f4"
        )
        for kind in types
    ]
    check_on("opencl", model, feed)


def test_each_formula_and_its_special_values():
    unary = (
        "Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg Reciprocal Relu Round"
    )
    unary += " Selu Sigmoid Sin Softplus Softsign Sqrt Tanh ThresholdedRelu"
    x = np.float32([np.nan, np.inf, -np.inf, 0, 0.5, 1.5, -2.5, 30, -30, *normal(7)])
    feed = {"x": x, "z": x[::-1].copy()}
    nodes = [node(op, ["x"], [op]) for op in unary.split()]
    nodes += [node(op, ["x", "z"], [op]) for op in ("Div", "Max", "Min", "Pow", "PRelu", "Sub")]
    model = make_model(nodes, feed, [one.op_type for one in nodes], opset=20)
    outputs, steps = run_on("opencl", model, feed)
    assert all(step["unit"] == "gpu" for step in steps)
    for one, actual, expected in zip(nodes, outputs, run_lamina(model, feed, isa="reference"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-6, err_msg=one.op_type)


def test_fast_precision_stores_halves():
    steps = check_on("opencl", *small_network(), precision="fast")
    assert {step["precision"] for step in steps if step["macs"]} == {"float16"}


def test_a_fall_back_has_its_reason_and_only_its_own_transfers():
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node("CumSum", ["a", "axis"], ["b"]),
        node("Conv", ["b", "w"], ["c"]),
        node("Conv", ["x", "v"], ["skip"]),
        node("Add", ["skip", "skip"], ["twice"]),
        node("MatMul", ["c", "twice"], ["y"]),
    ]
    feed = {"x": normal(1, 4, 5, 5)}
    constants = {"w": normal(4, 4, 1, 1), "v": normal(4, 4, 1, 1, seed=1), "axis": np.int64(1)}
    model = make_model(nodes, feed, ["y"], constants)
    outputs, steps = run_on("opencl", model, feed)
    assert_close(outputs, run_ort(model, feed))
    reason = "the GPU has no kernel for it"
    assert [(step["op"], step["unit"], step["reason"]) for step in steps if not step["macs"]] == [
        ("Upload", "gpu", None),
        ("Download", "gpu", reason),
        ("CumSum", "cpu", reason),
        ("Upload", "gpu", reason),
        ("Download", "gpu", None),
    ]


def test_shapes_that_depend_on_data_and_outputs_that_are_not_computed():
    nodes = [node("Relu", ["x"], ["a"]), node("NonZero", ["a"], ["places"]), node("Identity", ["k"], ["fixed"])]
    nodes += [node("Identity", ["x"], ["same"])]
    feed = {"x": normal(3, 4)}
    model = make_model(nodes, feed, ["places", "fixed", "same"], {"k": normal(2)})
    outputs, steps = run_on("opencl", model, feed)
    assert_close(outputs, run_ort(model, feed))
    assert {step["op"]: step["reason"] for step in steps}["NonZero"] == "a shape depends on data"


def test_a_session_follows_its_input_through_many_shapes():
    import lamina

    model = make_model([node("Neg", ["x"], ["y"])], {"x": (np.float32, ["n"])}, ["y"])
    session = lamina.InferenceSession(model.SerializeToString(), device="opencl")
    for count in (1, 2, 0, 3, 4, 5, 1):
        assert_close(session.run(None, {"x": normal(count)}), [-normal(count)])
