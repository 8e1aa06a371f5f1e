"""Nodes that together spell one operator become it, and near misses do not."""

import numpy as np
import pytest
from step_checks import Graph, check, values

import lamina
from support import assert_close, run_litert, run_ort
from support.tflite_builder import ModelBuilder, like, table


def operators(plan):
    return [op for step in plan if step["kernel"] != "view" for op in step["op"].split("+")]


def clipped(graph, x, high=6.0):
    return graph.Clip(graph.Add(x, 3.0), 0.0, high)


def erf_gate(graph, x, divisor=2**0.5):
    return graph.Add(graph.Erf(graph.Div(x, divisor)), 1.0)


SPELLINGS = [
    ("HardSwish", lambda g, x: g.Div(g.Mul(x, clipped(g, x)), 6.0)),
    ("HardSwish", lambda g, x: g.Mul(g.Mul(clipped(g, x), 1 / 6), x)),
    ("HardSwish", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    ("Gelu", lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5)),
    ("Gelu", lambda g, x: g.Mul(g.Mul(0.5, x), erf_gate(g, x))),
    ("Mish", lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x)))),
    ("Swish", lambda g, x: g.Mul(g.Sigmoid(x), x)),
    ("Swish", lambda g, x: g.Mul(g.Neg(g.Mul(g.Sigmoid(x), -1.0)), g.Mul(g.Mul(x, -1.0), -1.0))),
    (None, lambda g, x: g.Mul(g.Sigmoid(x), g.Mul(g.Mul(x, -2.0), -1.0))),
    (None, lambda g, x: g.Div(g.Mul(x, clipped(g, x, 5.0)), 6.0)),
    (None, lambda g, x: g.Mul(x, g.Div(6.0, g.Add(clipped(g, x), 1.0)))),
    (None, lambda g, x: g.Mul(x, g.HardSigmoid(x))),
    (None, lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x, 1.5)), 0.5)),
    (None, lambda g, x: g.Mul(g.Sigmoid(x), g.Mul(x, 2.0))),
]


@pytest.mark.parametrize(("name", "spell"), SPELLINGS)
def test_activations(name, spell):
    graph = Graph()
    found = operators(check(graph, spell(graph, graph.input(4 * values((3, 50))))))
    assert found == [name] if name else len(found) > 1


@pytest.mark.parametrize(("axes", "is_found"), [([-1], True), ([1, 2], True), ([1], False)])
def test_layer_normalisation(axes, is_found):
    graph = Graph()
    x = graph.input(values((2, 9, 48)))
    centred = graph.Sub(x, graph.ReduceMean(x, axes))
    y = graph.Div(centred, graph.Sqrt(graph.Add(graph.ReduceMean(graph.Pow(centred, 2.0), axes), 0.01)))
    found = operators(check(graph, graph.Add(graph.Mul(y, values((48,))), values((48,), seed=1))))
    assert ("LayerNormalization" in found) == is_found
    assert (len(found) == 1) == (axes == [-1])


def test_a_product_takes_its_bias():
    graph = Graph()
    y = graph.Add(values((20,)), graph.MatMul(graph.input(values((2, 9, 12))), values((12, 20))))
    assert operators(check(graph, y)) == ["MatMul"]


@pytest.mark.parametrize("channels", [1, 10])
@pytest.mark.parametrize("op", ["ConvInteger", "MatMulInteger"])
def test_dynamic_quantisation_has_one_range(op, channels):
    graph = Graph()
    x = values((3, 8, 6, 8)) * np.float32([1, 5, 2]).reshape(3, 1, 1, 1)
    stored, scale, zero = graph.DynamicQuantizeLinear(graph.input(x), outputs=3)
    is_conv = op == "ConvInteger"
    weights = values((10, 8, 3, 3) if is_conv else (8, 10), np.uint8)
    sums = getattr(graph, op)(stored, weights, zero, np.uint8(120), **({"pads": [1] * 4} if is_conv else {}))
    shape = (-1, 1, 1) if is_conv else (-1,)
    scales = graph.Mul(scale, np.linspace(0.01, 0.02, channels).reshape(shape))
    y = graph.Add(graph.Mul(graph.Cast(sums, to=1), scales), values((10,)).reshape(shape))
    assert check(graph, y)[-1 - is_conv]["precision"] == "hybrid"


def test_dynamic_quantisation_with_a_bias_in_units_of_the_sum():
    graph = Graph()
    stored, scale, zero = graph.DynamicQuantizeLinear(graph.input(values((1, 8, 6, 8))), outputs=3)
    sums = graph.ConvInteger(stored, values((10, 8, 3, 3), np.uint8), zero, np.uint8(120))
    weight_scale = graph.Identity(np.float32(0.01))
    units = graph.Cast(graph.Floor(graph.Div(values((10,)), graph.Mul(scale, weight_scale))), to=6)
    biased = graph.Add(sums, graph.Reshape(units, np.int64([1, -1, 1, 1])))
    y = graph.Mul(graph.Cast(biased, to=1), graph.Mul(scale, weight_scale))
    model = graph.model([y])
    session = lamina.InferenceSession(model, threads=1)
    assert_close(session.run(None, graph.feed), run_ort(model, graph.feed))
    assert [step["precision"] for step in session.get_plan()["steps"] if step["macs"]] == ["hybrid"]


@pytest.mark.parametrize(
    ("activation", "pool", "attributes", "is_taken"),
    [
        ("Relu", "MaxPool", {}, True),
        ("Neg", "MaxPool", {}, False),
        ("Relu", "MaxPool", {"pads": [2, 0, 0, 0]}, False),
        ("Neg", "AveragePool", {}, True),
        ("Neg", "AveragePool", {"pads": [1, 1, 1, 1]}, False),
    ],
)
def test_pad_before_a_pool(activation, pool, attributes, is_taken):
    graph = Graph()
    x = graph.Pad(getattr(graph, activation)(graph.input(values((1, 5, 9, 8)))), [0, 0, 1, 1, 0, 0, 2, 1])
    y = getattr(graph, pool)(x, kernel_shape=[3, 3], strides=[2, 2], **attributes)
    assert ("Pad" not in operators(check(graph, y))) == is_taken


@pytest.mark.parametrize(
    ("pads", "crops"), [([[2, 3], [3, 4]], [[0, 1], [0, 1]]), ([[0, 1], [0, 1]], [[0, 0], [0, 0]])]
)
def test_space_to_batch_is_dilation(pads, crops):
    x = values((2, 9, 11, 6))
    builder = ModelBuilder()
    split = builder.operator("SPACE_TO_BATCH_ND", [builder.input(like(x)), [2, 3], pads])
    options = table("Conv2DOptions", padding=1, strideW=1, strideH=1)
    conv = builder.operator("CONV_2D", [*split, values((7, 3, 3, 6)), values((7,))], options=options)
    model = builder.finish(builder.operator("BATCH_TO_SPACE_ND", [*conv, [2, 3], crops]))
    session = lamina.InferenceSession(model, threads=1)
    assert_close(session.run(None, {session.get_inputs()[0].name: x}), run_litert(model, [x], "BUILTIN_REF"))
    assert operators(session.get_plan()["steps"]) == ["Conv"]


def test_a_dense_block_grows_in_place():
    graph = Graph()
    features = [graph.Abs(graph.input(values((1, 8, 6, 5)), "last"))]
    for i in range(5):
        features.append(graph.Conv(graph.Concat(*features, axis=1), values((4, 8 + 4 * i, 1, 1))))
    plan = check(graph, graph.GlobalAveragePool(graph.Concat(*features, axis=1)))
    assert "copy" not in [step["kernel"] for step in plan]


def test_lookups_go_ahead_of_moves():
    def requantised(y, scale, zero):
        return graph.DequantizeLinear(graph.QuantizeLinear(y, scale, zero), scale, zero)

    graph = Graph()
    scores = requantised(graph.Sigmoid(graph.real_input((1, 30, 9), np.int8)), 1 / 256, np.int8(-128))
    boxes = graph.real_input((1, 30, 2), np.int8)
    joined = requantised(
        graph.Reshape(requantised(graph.Concat(boxes, scores, axis=2), 0.02, np.int8(3)), [330]), 0.02, np.int8(3)
    )
    plan = check(graph, graph.QuantizeLinear(graph.Tanh(joined), 0.01, np.uint8(120)))
    assert [step["shape"] for step in plan if "Table" in step["op"] and step["shape"] == (330,)] == []
    assert operators(plan).count("Table") == 2


def test_a_dead_channel_with_a_saturated_bias():
    graph = Graph()
    x = graph.input(values((1, 16, 5, 5), np.uint8))
    weights = [values((4, 16, 1, 1), np.int8), [0.01, 4e-15, 1e-4, 1e-15], np.zeros(4, np.int8)]
    bias = np.int32([70, -(2**31), -(2**31), 2**31 - 1])
    check(graph, graph.QLinearConv(x, 0.01, np.uint8(3), *weights, 0.1, np.uint8(9), bias), ort=False)


def decode(graph, side, dtype):
    """One scale of YOLOv5's head."""

    def real(y, scale):
        return y if dtype == np.float32 else graph.DequantizeLinear(graph.stored(y, dtype, scale), scale, dtype(5))

    raw = graph.Reshape(graph.real_input((2, 3 * 55, side, side), dtype, "last"), [2, 3, 55, side, side])
    raw = graph.Transpose(raw, perm=[0, 1, 3, 4, 2])
    xy, wh, scores = graph.Split(real(graph.Sigmoid(raw), 0.0083), [2, 2, 51], axis=4, outputs=3)
    xy = real(graph.Add(graph.Mul(xy, 2.0), values((1, 1, side, side, 2))), 0.051)
    wh = real(graph.Mul(graph.Mul(wh, wh), values((1, 3, 1, 1, 2))), 0.033)
    return graph.Reshape(real(graph.Concat(xy, wh, scores, axis=4), 0.047), [2, -1, 55])


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_decode_head_is_one_pass_for_each_scale(dtype):
    graph = Graph()
    boxes = graph.Concat(decode(graph, 13, dtype), decode(graph, 3, dtype), axis=1)
    plan = check(graph, graph.stored(boxes, dtype, 0.047))
    assert [step["op"][:6] for step in plan if step["kernel"] != "view"] == ["Concat"] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_scores_are_transposed_as_they_are_made(dtype):
    graph = Graph()
    scores = graph.Sigmoid(graph.real_input((1, 21, 205), dtype, "last"))
    plan = check(graph, graph.Concat(graph.Abs(graph.input(values((1, 4, 205)))), scores, axis=1))
    assert [step["kernel"] for step in plan if step["kernel"] != "view"] == ["elementwise"] * 2


@pytest.mark.parametrize("anchors", [3, 7])
def test_a_channels_last_head(anchors):
    graph = Graph()
    raw = graph.input(values((1, 150, anchors, 25)))
    xy, scores = (graph.Sigmoid(graph.Slice(raw, [first], [end], [3])) for first, end in [(0, 2), (2, 25)])
    check(graph, graph.Concat(graph.Add(xy, values((150, 1, 2))), scores, axis=3))


def test_a_narrow_join_copies_the_parts_that_are_not_computed():
    graph = Graph()
    x = graph.input(values((300, 3)))
    pooled = graph.Softmax(graph.input(values((300, 20))))
    check(graph, graph.Concat(x, graph.Exp(x), values((300, 1)), pooled, axis=-1))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize(("kernel", "pads", "stride"), [(3, [1, 1, 1, 1], 1), (2, [0, 1, 1, 0], 2)])
def test_focus_is_a_wider_convolution(kernel, pads, stride, dtype):
    graph = Graph()
    x = graph.real_input((2, 3, 12, 18), dtype)
    phases = [graph.Slice(graph.Slice(x, [y], [99], [2], [2]), [at], [99], [3], [2]) for at in (0, 1) for y in (0, 1)]
    joined, shape, window = (
        graph.Concat(*phases, axis=1),
        (5, 12, kernel, kernel),
        {"pads": pads, "strides": [stride, 1]},
    )
    if dtype == np.float32:
        y = graph.Conv(joined, values(shape), **window)
    else:
        joined = graph.DequantizeLinear(graph.QuantizeLinear(joined, 0.031, dtype(9)), 0.031, dtype(9))
        weights = graph.DequantizeLinear(values(shape, np.int8), np.linspace(0.01, 0.02, 5), axis=0)
        y = graph.QuantizeLinear(graph.Conv(joined, weights, **window), 0.9, dtype(99))
    assert [
        op for op in operators(check(graph, y, steps=1, ort=dtype == np.float32)) if op not in ("Layout", "Slice")
    ] == ["Conv"]


def test_an_image_is_cut_into_patches_by_one_copy():
    graph = Graph()
    patches = graph.Reshape(graph.input(values((1, 24, 8, 6)), "last"), [24 * 4, 2, 3, 2])
    patches = graph.Reshape(graph.Transpose(patches, perm=[0, 2, 1, 3]), [1, 24, 12, 4])
    tokens = graph.Reshape(graph.Transpose(patches, perm=[0, 3, 2, 1]), [4, 12, 24])
    assert [step["kernel"] for step in check(graph, graph.Softmax(tokens)) if step["kernel"] != "view"] == [
        "copy",
        "lines",
    ]


@pytest.mark.parametrize("coarse_first", [True, False])
@pytest.mark.parametrize(
    ("size", "kernel", "taken_apart"), [([10, 21], 1, True), ([10, 20], 1, False), ([10, 14], 3, False)]
)
def test_a_convolution_meets_upsampled_pixels_once(size, kernel, taken_apart, coarse_first):
    graph = Graph()
    coarse = graph.Resize(graph.input(values((2, 40, 5, 7)), "last"), "", "", [2, 40, *size])
    parts = [coarse, graph.input(values((2, 9, *size)), "last")]
    joined = graph.Concat(*(parts if coarse_first else parts[::-1]), axis=1)
    first = graph.Relu(graph.Conv(joined, values((21, 49, 1, 1)), values((21,))))
    plan = check(graph, first, graph.Conv(joined, values((5, 49, kernel, kernel)), pads=[kernel // 2] * 4))
    assert sum("Conv" in step["op"] for step in plan) == (4 if taken_apart else 2)
    assert sum(step["macs"] for step in plan) == 2 * size[0] * size[1] * 49 * (21 + 5 * kernel**2)


@pytest.mark.parametrize("reduction", ["none", "add"])
@pytest.mark.parametrize(
    ("axis", "rows", "updates"),
    [(0, (2, 1, 1), (2, 4, 5)), (0, (2, 1, 1), (2, 3, 5)), (1, (2, 1), (3, 2, 5)), (2, (2,), (3, 4, 2))],
)
def test_a_scatter_spreads_its_own_indices(axis, rows, updates, reduction):
    graph = Graph()
    indices = graph.Expand(graph.input(np.int64([2, -3]).reshape(rows)), list(updates))
    x, given = graph.input(values((3, 4, 5))), graph.input(values(updates, seed=1))
    model = graph.model([graph.ScatterElements(x, indices, given, axis=axis, reduction=reduction)])
    session = lamina.InferenceSession(model)
    assert_close(session.run(None, graph.feed), run_ort(model, graph.feed), 0)
    assert operators(session.get_plan()["steps"]) == ["ScatterElements"]
