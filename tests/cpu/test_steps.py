"""The steps other than convolutions."""

import numpy as np
import pytest
from step_checks import LAYOUTS, Graph, assert_near, check, instruction_sets, values

from support import run_lamina, run_ort

TYPES = [np.float32, np.uint8, np.int8]
each_type = pytest.mark.parametrize("dtype", TYPES)
each_layout = pytest.mark.parametrize("layout", LAYOUTS)

POOLS = [
    ((1, 16, 20, 20), {"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]}),
    ((2, 70, 23, 31), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 3, 9, 14), {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1}),
    ((1, 1, 12, 11), {"kernel_shape": [2, 3], "dilations": [2, 3], "pads": [1, 0, 1, 2]}),
    ((1, 1100, 7, 7), {"kernel_shape": [7, 7]}),
    ((2, 37, 19), {"kernel_shape": [4], "strides": [2], "pads": [1, 2]}),
]


@each_type
@pytest.mark.parametrize(
    ("op", "more"), [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
)
def test_pools(op, more, dtype):
    for i, (shape, attributes) in enumerate(POOLS):
        graph = Graph()
        y = getattr(graph, op)(graph.real_input(shape, dtype, LAYOUTS[i % 3]), **attributes, **more)
        is_global = op == "AveragePool" and attributes["kernel_shape"] == list(shape[2:])
        check(graph, graph.stored(y, dtype), kernel="reduce" if is_global else "pool")


@each_type
@each_layout
def test_one_image_is_averaged_alike_by_any_threads(layout, dtype):
    for channels in (1, 37, 1100):
        graph = Graph()
        y = graph.AveragePool(graph.real_input((1, channels, 13, 15), dtype, layout), kernel_shape=[13, 15])
        y = graph.stored(y, dtype, 0.00231377)
        check(graph, y)
        np.testing.assert_array_equal(*(run_lamina(graph.model([y]), graph.feed, threads=n) for n in (1, 3)))


def test_pools_write_inside_a_concatenation():
    graph = Graph()
    parts = [graph.Relu(graph.input(values((1, 24, 10, 10)), "last"))]
    for _ in range(3):
        parts.append(graph.MaxPool(parts[-1], kernel_shape=[5, 5], pads=[2, 2, 2, 2]))
    plan = check(graph, graph.GlobalAveragePool(graph.Concat(*parts, axis=1)))
    assert [step["kernel"] for step in plan[-5:]] == ["elementwise", "pool", "pool", "pool", "reduce"]


SPANS = [
    ((2, 45, 7, 9), [2, 3]),
    ((1, 1300, 30, 10), [2, 3]),
    ((3, 21, 50), [1]),
    ((2, 5, 77), [-1]),
    ((4, 6, 5), [0, 1, 2]),
    ((40, 3, 1, 2), [0, 2]),
]


@each_type
@each_layout
@pytest.mark.parametrize("op", ["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"])
def test_reductions(op, layout, dtype):
    for i, (shape, axes) in enumerate(SPANS):
        if dtype != np.float32 and (
            op == "ReduceSum" or (op == "ReduceMean" and len(axes) == len(shape) and layout != "dense")
        ):
            continue
        graph = Graph()
        y = getattr(graph, op)(graph.real_input(shape, dtype, layout), axes, keepdims=i % 2)
        check(graph, graph.stored(y, dtype))


@each_type
@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pools(op, dtype):
    graph = Graph()
    check(graph, graph.stored(getattr(graph, op)(graph.real_input((2, 50, 7, 6), dtype, "last")), dtype))


LINES = [((1, 1001), 1), ((1, 443, 2), 2), ((1, 16, 4, 150), 1), ((2, 21, 19, 13), 1), ((3, 40, 197), -1), ((70, 9), 0)]


@each_type
@each_layout
def test_softmax(layout, dtype):
    for shape, axis in LINES:
        graph = Graph()
        y = graph.Softmax(graph.real_input(shape, dtype, layout), axis=axis)
        check(graph, graph.stored(y, dtype, 1 / 256), kernel="lines", steps=1)


@each_type
@each_layout
@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_first_place_of_an_extreme(op, layout, dtype):
    for i, (shape, axis) in enumerate([*LINES, ((1, 600, 17, 19), 1)]):
        graph = Graph()
        check(graph, getattr(graph, op)(graph.real_input(shape, dtype, layout), axis=axis, keepdims=i % 2))


@pytest.mark.parametrize("length", [5, 40])
def test_lines_with_infinities_and_nans(length):
    x = values((5, length))
    x[0, 3], x[1, 2], x[2], x[3, [1, 4]] = -np.inf, np.nan, -np.inf, np.nan
    graph = Graph()
    name = graph.input(x)
    check(graph, graph.Softmax(name), graph.ReduceMax(name, [1]), graph.ArgMin(name, axis=1), ort=False)


@each_layout
def test_layer_normalisation(layout):
    for shape, axis in [((2, 50, 48), -1), ((3, 7, 10), -1), ((2, 6, 5, 9), 2), ((1, 9, 197), 2)]:
        graph = Graph()
        x = graph.input(values(shape) + 3, layout)
        check(graph, graph.LayerNormalization(x, values(shape[axis:], seed=1), values(shape[axis:], seed=2), axis=axis))


@each_type
@each_layout
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, layout, dtype):
    cases = [
        ((1, 40, 10, 12), (20, 24), "asymmetric"),
        ((2, 21, 5, 7), (33, 49), "align_corners"),
        ((1, 3, 16, 16), (8, 32), "half_pixel"),
        ((1, 1, 9, 4), (9, 16), "pytorch_half_pixel"),
    ]
    for i, (shape, size, transform) in enumerate(cases):
        graph = Graph()
        x = graph.real_input(shape, dtype, layout)
        y = graph.Resize(x, "", "", [*shape[:2], *size], mode=mode, coordinate_transformation_mode=transform)
        y = graph.stored(y, dtype)
        check(
            graph,
            graph.Transpose(y, perm=[0, 2, 3, 1]) if i % 2 else y,
            kernel="pick" if mode == "nearest" else "resize",
        )


@each_type
@each_layout
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode, layout, dtype):
    for pads in [[0, 0, 1, 2, 0, 0, 3, 1], [0, 0, 0, 0, 0, 7, 0, 0], [1, 2, 0, 3, 0, 1, 2, 0]]:
        graph = Graph()
        check(
            graph,
            graph.Pad(graph.input(values((2, 12, 9, 40), dtype), layout), pads, dtype(7), mode=mode),
            kernel="pick",
        )


@each_layout
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64, np.int16])
def test_tile_and_gather(layout, dtype):
    graph = Graph()
    x = graph.input(values((2, 5, 6, 7), dtype), layout)
    gathered = [graph.Gather(x, [[1, -1, 0], [0, 0, 1]], axis=axis) for axis in range(4)]
    check(graph, graph.Tile(x, [1, 2, 1, 3]), graph.Gather(x, [4, 2], axis=1), graph.Gather(x, 3, axis=2), *gathered)


@each_type
@each_layout
def test_moves_of_blocks(layout, dtype):
    graph = Graph()
    x = graph.input(values((2, 36, 6, 10), dtype), layout)
    wide = [graph.DepthToSpace(x, blocksize=size, mode=mode) for size in (2, 3) for mode in ("DCR", "CRD")]
    check(graph, *wide, graph.SpaceToDepth(x, blocksize=2), ort=dtype == np.float32)


@each_type
@each_layout
def test_products_of_computed_operands(layout, dtype):
    for left, right in [((1, 3, 101, 64), (1, 3, 64, 101)), ((2, 1, 7, 33), (3, 33, 5)), ((50, 1), (1, 70))]:
        graph = Graph()
        y = graph.MatMul(graph.real_input(left, dtype, layout), graph.real_input(right, dtype, layout))
        check(graph, graph.stored(y, dtype, 0.71377), kernel="matmul", steps=1)


def test_attention_moves_nothing():
    graph = Graph()
    heads = [graph.Reshape(graph.input(values((1, 50, 48), seed=i)), [1, 50, 3, 16]) for i in range(3)]
    query, value = (graph.Transpose(x, perm=[0, 2, 1, 3]) for x in heads[:2])
    weights = graph.Softmax(graph.MatMul(query, graph.Transpose(heads[2], perm=[0, 2, 3, 1])))
    joined = graph.Reshape(graph.Transpose(graph.MatMul(weights, value), perm=[0, 2, 1, 3]), [1, 50, 48])
    plan = check(graph, graph.Abs(joined))
    assert [step["kernel"] for step in plan if step["kernel"] != "view"] == ["attention", "elementwise"]


@each_layout
@pytest.mark.parametrize("biases", [0, 1, 2])
def test_attention(biases, layout):
    for heads, rows, depth, length, width in [
        (3, 49, 32, 49, 32),
        (1, 130, 5, 64, 21),
        (2, 1, 16, 3, 1),
        (1, 7, 3, 1, 70),
    ]:
        graph = Graph()
        shapes = [(4, heads, rows, depth), (4, 1, depth, length), (heads, length, width)]
        queries, keys, given = (graph.input(values(shape), layout) for shape in shapes)
        scores = graph.Div(graph.MatMul(graph.Mul(queries, 0.7), graph.Mul(1.3, keys)), 2.0)
        if biases:
            scores = graph.Add(graph.input(values((heads, rows, length), seed=1), layout), scores)
        if biases > 1:
            mask = np.where(values((2, 1, 1, length)) > 0.5, -np.inf, 0) * np.float32(1)
            mask[..., 0] = 0
            scores = graph.Add(graph.Reshape(scores, [2, 2, heads, rows, length]), mask)
            scores = graph.Reshape(scores, [4, heads, rows, length])
        plan = check(graph, graph.MatMul(graph.Softmax(scores), given), kernel="attention")
        assert not {"elementwise", "matmul", "lines"} & {step["kernel"] for step in plan}


NOT_ATTENTION = {
    "negative scale": lambda graph, s: graph.Softmax(graph.Mul(s, -0.5)),
    "scaled bias": lambda graph, s: graph.Softmax(graph.Mul(graph.Add(s, values((20, 20))), 0.5)),
    "a bias for each row": lambda graph, s: graph.Softmax(graph.Add(s, values((20, 1)))),
    "doubled": lambda graph, s: graph.Softmax(graph.Add(graph.Add(s, s), values((20, 20)))),
    "computed bias": lambda graph, s: graph.Softmax(graph.Add(s, graph.Abs(graph.input(values((2, 20, 20)))))),
    "clamped": lambda graph, s: graph.Softmax(graph.Relu(s)),
    "attention's result": lambda graph, s: graph.Softmax(graph.MatMul(graph.Softmax(s), graph.input(values((20, 20))))),
    "down the columns": lambda graph, s: graph.Softmax(s, axis=1),
    "broadcast scores": lambda graph, s: graph.Softmax(graph.Add(s, values((3, 1, 20, 20)))),
}


@pytest.mark.parametrize("weights", NOT_ATTENTION.values(), ids=NOT_ATTENTION)
def test_what_only_resembles_attention(weights):
    graph = Graph()
    x = graph.input(values((2, 20, 8)))
    check(graph, graph.MatMul(weights(graph, graph.MatMul(x, graph.Transpose(x, perm=[0, 2, 1]))), x), kernel="matmul")


def test_attention_keeps_what_others_read():
    for kept in range(3):
        graph = Graph()
        x = graph.input(values((2, 20, 8)))
        steps = [graph.Mul(x, 0.5)]
        steps.append(graph.MatMul(steps[0], graph.Transpose(x, perm=[0, 2, 1])))
        steps.append(graph.Softmax(steps[1]))
        check(graph, graph.MatMul(steps[2], x), steps[kept], kernel="matmul" if kept else "attention")


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "gates", "more"), [("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1})])
def test_recurrence(op, gates, more, direction):
    ways, states = 1 + (direction == "bidirectional"), gates - 2
    for batch, units in [(1, 48), (3, 13)]:
        graph = Graph()
        weights = [values((ways, gates * units, depth)) / 4 for depth in (21, units)]
        first = [graph.input(values((ways, batch, units), seed=i)) for i in range(states)]
        rest = [values((ways, 2 * gates * units)), "", *first] if batch > 1 else []
        x = graph.input(values((55, batch, 21)))
        y = getattr(graph, op)(x, *weights, *rest, hidden_size=units, direction=direction, outputs=1 + states, **more)
        check(graph, *y, kernel="recurrent")


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # signalling NaNs
def test_every_float16_converts_exactly():
    halves = np.arange(65535, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    ties = (finite[1:] + finite[:-1]) / 2
    floats = np.concatenate(
        [finite, ties, np.nextafter(ties, 0), [65519.9, 65520, -1e9, np.inf, np.nan]], dtype=np.float32
    )
    graph = Graph()
    wide, narrow = graph.Cast(graph.input(halves), to=1), graph.Cast(graph.input(floats), to=10)
    check(graph, wide, narrow)
    for isa in instruction_sets():
        results = run_lamina(graph.model([wide, narrow]), graph.feed, isa=isa)
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(results[0], halves.astype(np.float32))
            np.testing.assert_array_equal(results[1], floats.astype(np.float16))


@each_type
@each_layout
def test_instance_and_group_normalisation(layout, dtype):
    graph = Graph(opset=21)
    x = graph.real_input((2, 12, 9, 7), dtype, layout)
    scale, bias = values((12,)), values((12,), seed=1)
    outputs = [graph.InstanceNormalization(x, scale, bias), graph.GroupNormalization(x, scale, bias, num_groups=3)]
    check(graph, *outputs, graph.BatchNormalization(x, scale, bias, bias, scale**2))


@each_type
@pytest.mark.parametrize("channels", [7, 58, 900, 1600])
def test_a_gate_for_each_channel(channels, dtype):
    graph = Graph()
    x, gate = graph.real_input((2, channels, 19, 15), dtype, "last"), graph.real_input((2, channels, 1, 1), dtype)
    check(graph, graph.stored(graph.Add(graph.Mul(x, gate), gate), dtype, 0.11))


@each_type
@pytest.mark.parametrize("half", [3, 16, 58])
def test_channel_shuffle(half, dtype):
    graph = Graph()
    split = graph.Reshape(graph.input(values((1, 2 * half, 5, 6), dtype), "last"), [1, 2, half, 5, 6])
    shuffled = graph.Reshape(graph.Transpose(split, perm=[0, 2, 1, 3, 4]), [1, 2 * half, 5, 6])
    check(graph, graph.MaxPool(shuffled, kernel_shape=[2, 2]))


@each_type
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_resizing_for_an_argmax(axes, dtype):
    graph = Graph()
    x = graph.Transpose(graph.input(values((2, 21, 5, 7), dtype), "last"), perm=axes)
    x = x if dtype == np.float32 else graph.DequantizeLinear(x, 0.031, dtype(9))
    y = graph.stored(graph.Resize(x, "", "", np.int64([2, 21, 18, 37])[list(axes)], mode="linear"), dtype)
    y = y if dtype == np.float32 else graph.DequantizeLinear(y, 0.0231377, dtype(5))
    check(graph, graph.ArgMax(y, axis=axes.index(1)), kernel="resize", ort=False)


def test_a_value_for_each_long_plane():
    graph = Graph()
    check(graph, graph.Div(graph.Sub(graph.input(values((3, 70, 50))), values((3, 1, 1))), values((3, 1, 1), seed=1)))


@each_layout
def test_rarer_functions(layout):
    graph = Graph()
    x = graph.input(3 * values((2, 19, 5, 7)), layout)
    functions = [graph.Elu(x, alpha=0.7), graph.Selu(x), graph.Softplus(x), graph.Floor(x), graph.Round(x)]
    check(graph, *functions, graph.Log(graph.Abs(x)), graph.Pow(x, 3.0), graph.Sum(x, functions[0], values((5, 1)), x))


@pytest.mark.parametrize("comparison", ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
def test_comparisons_and_choices(comparison):
    graph = Graph()
    x, y = (graph.input(np.round(values(shape))) for shape in [(3, 40, 21), (40, 1)])
    given = graph.input(values((3, 1, 21)) > 0)
    mask, inner = getattr(graph, comparison)(x, y), getattr(graph, comparison)(graph.Neg(x), 1.0)
    chosen = graph.Where(inner, graph.Log(graph.Abs(graph.Add(x, 0.5))), -2.0)
    ones = graph.Cast(getattr(graph, comparison)(x, 0.0), to=1)
    check(graph, mask, ones, graph.Mul(graph.Cast(mask, to=1), x), graph.Where(given, y, chosen))


@each_layout
@pytest.mark.parametrize("axis", [1, 3])
def test_lengths_and_log_softmax(axis, layout):
    graph = Graph(opset=23)
    x = graph.input(values((2, 19, 5, 33)), layout)
    lengths = graph.ReduceL2(x, [axis], keepdims=0), graph.LpNormalization(x, axis=axis)
    check(graph, *lengths, graph.LogSoftmax(x, axis=axis), graph.RMSNormalization(x, values((33,))))


@pytest.mark.parametrize("size", [1, 4, 5])
def test_local_response(size):
    graph = Graph()
    check(graph, graph.LRN(graph.input(values((2, 19, 5, 6)), "last"), size=size, alpha=0.3, bias=2.0), ort=size % 2)


@pytest.mark.parametrize(
    "shapes", [[(2, 3, 17, 8), (2, 3, 20, 8), (2, 3, 20, 5)], [(2, 17, 24), (2, 20, 24), (2, 20, 15)]]
)
def test_the_attention_operator(shapes):
    graph = Graph(opset=23)
    heads = {"q_num_heads": 3, "kv_num_heads": 3} if len(shapes[0]) == 3 else {}
    check(graph, graph.Attention(*(graph.input(values(shape)) for shape in shapes), **heads), kernel="attention")


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2, 3])
def test_roi_align_with_many_channels(samples, mode):
    graph = Graph()
    boxes = graph.input(np.float32([[1, 2, 9.5, 7], [-3, -3, 4, 20], [5, 5, 5.5, 6]]))
    sizes = {"output_height": 2, "output_width": 3, "sampling_ratio": samples}
    y = graph.RoiAlign(graph.input(values((2, 37, 11, 13))), boxes, [1, 0, 1], mode=mode, **sizes)
    assert_near(run_lamina(graph.model([y]), graph.feed), run_ort(graph.model([y]), graph.feed), 0)


def test_suppression_of_many_boxes():
    graph = Graph()
    corners = 3 * values((1, 403, 2))
    boxes = graph.input(np.concatenate([corners, corners + 1 + np.abs(values((1, 403, 2), seed=1))], 2))
    kept = [graph.NonMaxSuppression(boxes, graph.input(values((1, 2, 403))), [most], [0.3]) for most in (6, 999)]
    assert_near(run_lamina(graph.model(kept), graph.feed), run_ort(graph.model(kept), graph.feed), 0)


def test_late_nodes_reuse_only_what_nothing_else_reads():
    graph = Graph()
    x = graph.input(values((9, 4)))
    rows = graph.Compress(x, graph.input(np.arange(9) % 3 > 0), axis=0)
    shared = graph.ScatterND(rows, [[1]], values((1, 4)))
    private = graph.Flatten(graph.ScatterND(graph.Unsqueeze(graph.Neg(rows), [0]), [[0, 2]], values((1, 4), seed=1)))
    model = graph.model([shared, private, graph.Flatten(shared), graph.Abs(rows)])
    assert_near(run_lamina(model, graph.feed), run_ort(model, graph.feed), 0)


def test_an_infinity_in_a_deep_product_stays_in_its_row():
    x, weights = values((40, 9000)), values((9000, 100), seed=1)
    x[3, 8000], x[7, 5] = np.inf, -np.inf
    graph = Graph()
    [y] = run_lamina(graph.model([graph.MatMul(graph.input(x), weights)]), graph.feed)
    np.testing.assert_allclose(y, x.astype(float) @ weights, atol=2e-3)


@pytest.mark.parametrize("reader", ["none", "earlier", "later", "view", "output"])
def test_arithmetic_overwrites_only_what_is_done_with(reader):
    graph = Graph()
    x = graph.MaxPool(graph.input(values((2, 37, 9, 8)), "last"), kernel_shape=[2, 2])
    view, gate = graph.Transpose(x), graph.GlobalAveragePool(x) if reader == "earlier" else values((37, 1, 1))
    y = graph.GlobalAveragePool(graph.Add(graph.Mul(x, gate), 1.0))
    others = {"later": [graph.GlobalMaxPool(x)], "view": [graph.Abs(view)], "output": [x]}.get(reader, [])
    check(graph, y, *others)


def test_a_group_that_comes_apart_keeps_its_inner_tensors():
    graph = Graph()
    x = graph.MatMul(graph.input(values((2, 5, 7, 8))), values((8, 16)))
    y = graph.Mul(graph.Add(graph.Abs(x), graph.input(values((2, 1, 7, 16)))), x)
    assert "+" not in check(graph, graph.Softmax(y))[0]["op"]
