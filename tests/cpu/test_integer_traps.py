"""Integer arithmetic that engines often get wrong, on every instruction set. Each answer is worked out beforehand."""

import numpy as np
import pytest
from onnx.helper import make_node
from step_checks import Graph, check, values

from support import isa_caps, make_model, run_lamina, single_node

f32, i8, u8 = np.float32, np.int8, np.uint8


def assert_everywhere(model, x, expected):
    for isa in ("reference", *isa_caps()):
        [y] = run_lamina(model, [x], isa=isa)
        np.testing.assert_array_equal(y, np.broadcast_to(expected, y.shape), err_msg=isa)


def integer_conv(x, zero, weights, weight_scale=1, output=(1, 0), bias=None, **attributes):
    """The input's scale is 1, and the output is int8."""
    constants = [f32(1), x.dtype.type(zero), weights, f32(weight_scale), i8(0), f32(output[0]), i8(output[1])]
    constants += [] if bias is None else [np.int32(bias)]
    return single_node("QLinearConv", {"x": x}, {f"c{i}": value for i, value in enumerate(constants)}, **attributes)


def test_pairs_of_products_do_not_saturate_in_16_bits():
    x, weights = np.full((1, 64, 5, 5), 255, u8), np.full((16, 64, 1, 1), 127, i8)
    assert_everywhere(single_node("ConvInteger", {"x": x}, {"w": weights}), x, 2_072_640)
    assert_everywhere(integer_conv(x, 0, weights, bias=[7 - 2_072_640] * 16), x, 7)


@pytest.mark.parametrize("group", [1, 16], ids=["dense", "depthwise"])
@pytest.mark.parametrize(
    ("multiplier", "sums", "expected"),
    [(0.29, [5, -5], [1, -1]), (0.5, [1, -1, 3, -3, 5, -5], [0, 0, 2, -2, 2, -2])],
    ids=["once", "halves_to_even"],
)
def test_a_sum_is_rounded(multiplier, sums, expected, group):
    x = np.tile(i8(sums), (1, 16, 3, 1))
    weights = np.ones((16, 1, 1, 1), i8) if group > 1 else np.eye(16, dtype=i8).reshape(16, 16, 1, 1)
    assert_everywhere(integer_conv(x, 0, weights, multiplier, group=group), x, expected)


@pytest.mark.parametrize("group", [1, 16], ids=["dense", "depthwise"])
def test_padding_is_a_real_zero(group):
    x, weights = np.full((1, 16, 6, 7), -128, i8), np.ones((16, 16 // group, 3, 3), i8)
    assert_everywhere(integer_conv(x, -128, weights, output=(1, 3), pads=[1] * 4, group=group), x, 3)


def qdq_conv(x, weights, weight_scales, bias, activation):
    """Signed and symmetric throughout, with activations in steps of 0.02."""
    nodes = [
        make_node("QuantizeLinear", ["x", "step", "zero"], ["stored"]),
        make_node("DequantizeLinear", ["stored", "step", "zero"], ["real"]),
        make_node("DequantizeLinear", ["w", "scales"], ["filters"], axis=0),
        make_node("Conv", ["real", "filters", "bias"], ["sums"]),
        make_node(activation, ["sums"], ["active"]),
        make_node("QuantizeLinear", ["active", "step", "zero"], ["y"]),
    ]
    constants = {"step": f32(0.02), "zero": i8(0), "w": i8(weights).reshape(-1, 1, 1, 1)}
    return make_model(nodes, {"x": x}, ["y"], constants | {"scales": f32(weight_scales), "bias": f32(bias)})


def test_relu_is_kept_when_the_zero_point_is_not_the_lowest_value():
    x = f32([-1, 1]).reshape(1, 1, 1, 2)
    assert_everywhere(qdq_conv(x, [100], [0.01], [0], "Relu"), x, [0, 50])


def test_a_bias_too_large_for_int32_in_the_units_of_tiny_weights():
    x = np.ones((1, 1, 2, 2), f32)
    model = qdq_conv(x, [127, 0, 100], [1e-11, 1e-11, 0.01], [2, -2, 0], "Identity")
    assert_everywhere(model, x, np.reshape([100, -100, 50], (3, 1, 1)))


@pytest.mark.parametrize("dtype", [i8, u8])
def test_hidden_tensors_change_sign_and_shown_ones_keep_their_bytes(dtype):
    graph = Graph()

    def rounded(y):
        return graph.DequantizeLinear(graph.QuantizeLinear(y, 0.4, dtype(7)), 0.4, dtype(7))

    def convolved(x, inputs):
        return rounded(graph.Conv(x, graph.DequantizeLinear(values((8, inputs, 1, 1), i8), 0.004)))

    hidden = convolved(graph.real_input((1, 8, 5, 5), dtype), 8)
    hidden = rounded(graph.Concat(hidden, rounded(graph.MaxPool(hidden, kernel_shape=[3, 3], pads=[1] * 4)), axis=1))
    shown = graph.QuantizeLinear(convolved(hidden, 16), 0.4, dtype(7))
    check(graph, shown, graph.QuantizeLinear(convolved(graph.DequantizeLinear(shown, 0.4, dtype(7)), 8), 0.4, dtype(7)))
