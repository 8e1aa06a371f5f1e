"""Forms of the rarer operators that ONNX's node tests leave out, judged by ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

from support import assert_close, make_model, run_lamina, run_ort, single_node

node = helper.make_node


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def stored(dtype, *shape):
    return np.random.default_rng(shape).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


def agree(model, feed):
    expected = run_ort(model, feed)
    for isa in ("reference", None):
        assert_close(run_lamina(model, feed, isa=isa), expected)
    return expected


def check(op, *inputs, outputs=("y",), opset=21, **attributes):
    feed = {f"x{index}": np.asarray(value) for index, value in enumerate(inputs)}
    return agree(single_node(op, feed, outputs=outputs, opset=opset, **attributes), feed)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("RNN", {}),
    ],
)
def test_recurrent_layers_with_uneven_sequences(op, attributes, direction):
    ways, size = 1 + (direction == "bidirectional"), 11
    rows = size * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    inputs = [normal(6, 3, 19), normal(ways, rows, 19) / 4, normal(ways, rows, size) / 4, normal(ways, 2 * rows)]
    inputs += [np.int32([6, 2, 4]), normal(ways, 3, size)]
    inputs += [normal(ways, 3, size) / 2, normal(ways, 3 * size)] * (op == "LSTM")
    check(op, *inputs, outputs="yhc"[: 2 + (op == "LSTM")], hidden_size=size, direction=direction, **attributes)


@pytest.mark.parametrize(
    ("names", "parameters"),
    [
        ("HardSigmoid Tanh Tanh", {"activation_alpha": [0.3], "activation_beta": [0.4]}),
        ("HardSigmoid LeakyRelu Elu", {"activation_alpha": [0.2, 0.1, 0.7], "activation_beta": [0.5]}),
        ("Sigmoid Softsign LeakyRelu", {"activation_alpha": [0.3]}),
    ],
)
def test_recurrent_activations_take_their_parameters_in_turn(names, parameters):
    check(
        "LSTM",
        normal(5, 2, 3),
        normal(1, 16, 3),
        normal(1, 16, 4),
        hidden_size=4,
        activations=names.split(),
        **parameters,
    )


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_far_outside_the_image(mode, padding):
    for aligned in (0, 1):
        grid = 2 * normal(2, 9, 8, 2)
        check("GridSample", normal(2, 3, 5, 7), grid, mode=mode, padding_mode=padding, align_corners=aligned)


def test_roi_align_of_regions_that_overhang_or_have_no_size():
    rois = np.float32([[2, 3, 30, 21], [-9, -9, 12, 50], [7, 7, 7, 7], [60, 60, 90, 90]])
    for transform, ratio in itertools.product(["half_pixel", "output_half_pixel"], [0, 2]):
        options = {"coordinate_transformation_mode": transform, "sampling_ratio": ratio, "spatial_scale": 0.5}
        check(
            "RoiAlign", normal(2, 3, 14, 17), rois, np.int64([1, 0, 1, 0]), output_height=3, output_width=4, **options
        )


@pytest.mark.parametrize(("mode", "expected"), [("avg", 6 * 6 / 4000**2), ("max", 1)])
def test_roi_align_visits_only_the_samples_inside_the_image(mode, expected):
    """Visiting all 10^10 of them would take minutes."""
    image, rois = np.ones((1, 1, 4, 4), np.float32), np.tile(np.float32([-2000, -2000, 2000, 2000]), (640, 1))
    feed = {"x": image, "rois": rois, "items": np.zeros(640, np.int64)}
    [pooled] = run_lamina(single_node("RoiAlign", feed, mode=mode), feed)
    np.testing.assert_allclose(pooled, expected, rtol=1e-6)


def test_roi_pool():
    rois = np.float32([[1, 2, 3, 30, 21], [0, -9, -9, 12, 50], [1, 7, 7, 7, 7], [0, 60, 60, 90, 90], [0, 9, 9, 3, 3]])
    check("MaxRoiPool", normal(2, 3, 14, 17), rois, pooled_shape=[3, 4], spatial_scale=0.5)


@pytest.mark.parametrize("shapes", [[(0, 0), (2, 3)], [(2, 3), (0, 5), (2, 3)], [(0, 3), (0, 4)]])
def test_concat_leaves_out_an_empty_input_that_does_not_fit(shapes):
    feed = {f"x{index}": normal(*shape) for index, shape in enumerate(shapes)}
    undeclared = dict.fromkeys(feed, (np.float32, None))
    agree(make_model([node("Concat", list(feed), ["y"], axis=0)], undeclared, {"y": (np.float32, None)}), feed)


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_a_slice_backwards_to_the_largest_integer_reaches_the_start(end):
    [result] = check("Slice", np.float32([1, 2, 3, 4]), [2], [end], [0], [-1])
    assert result.tolist() == [3, 2, 1]


def test_a_float16_output_after_a_branch_stays_float16():
    def branch(op):
        return helper.make_graph([node(op, ["x"], ["b"])], op, [], [helper.make_empty_tensor_value_info("b")])

    nodes = [node("If", ["c"], ["t"], then_branch=branch("Neg"), else_branch=branch("Abs")), node("Add", "tx", "y")]
    feed = {"c": np.array(False), "x": normal(2, 3).astype(np.float16)}
    agree(make_model(nodes, feed, {"y": (np.float16, None)}), feed)


def test_squeeze_of_an_axis_named_twice():
    check("Squeeze", normal(1, 3), [0, -2])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_interpolated_integers_lose_their_fractions(dtype):
    x = stored(dtype, 1, 2, 6, 7)
    agree(
        single_node("Resize", {"x": x}, {"roi": np.float32([]), "scales": np.float32([1, 1, 2, 2])}, mode="linear"), [x]
    )


@pytest.mark.parametrize("scales", [[1, 1, 1.05, 1], [1, 1, 1.05, 2]])
def test_a_resize_that_keeps_the_whole_shape_is_a_copy(scales):
    x = normal(1, 2, 6, 7)
    constants = {"roi": np.float32([]), "scales": np.float32(scales)}
    agree(single_node("Resize", {"x": x}, constants, mode="linear"), [x])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bmchw,bnmc->bmhwn", [(2, 3, 9, 4, 5), (2, 6, 3, 9)]),
        ("bhwc,hkc->bhwk", [(2, 3, 4, 17), (3, 5, 17)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("iij,k->kj", [(3, 3, 4), (2,)]),
        ("ba", [(3, 4)]),
        ("i...j->...ji", [(2, 3, 4, 5)]),
        ("i,i", [(5,), (5,)]),
        ("ab,c->cab", [(2, 3), (4,)]),
        ("abk,bc->ca", [(2, 3, 5), (3, 4)]),
        ("iij,jk->ik", [(3, 3, 4), (4, 2)]),
    ],
)
def test_einsum(equation, shapes):
    feed = {f"x{index}": normal(*shape) for index, shape in enumerate(shapes)}
    assert_close(
        run_lamina(single_node("Einsum", feed, equation=equation), feed), [np.einsum(equation, *feed.values())]
    )


@pytest.mark.parametrize("k", [0, 1, 7, 300, 1000])
def test_top_k_keeps_ties_in_order(k):
    for largest in (0, 1):
        check("TopK", np.rint(8 * normal(2, 1000, 3)), [k], outputs="vi", axis=1, largest=largest)


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_of_many_boxes(centred):
    boxes, scores = np.abs(normal(2, 300, 4)), normal(2, 3, 300)
    (rows,) = check("NonMaxSuppression", boxes, scores, [40], *np.float32([[0.3], [-0.5]]), center_point_box=centred)
    assert len(rows) > 100


@pytest.mark.parametrize("settings", [["limit", "", "bar"], []], ids=["low scores", "no limit"])
def test_no_detections_flow_through(settings):
    nodes = [
        node("NonMaxSuppression", ["boxes", "scores", *settings], ["rows"]),
        node("Gather", ["rows", "two"], ["chosen"], axis=1),
        node("Gather", ["boxes", "chosen"], ["kept"], axis=1),
        node("Squeeze", ["kept", "zero"], ["rois"]),
        node("Mul", ["chosen", "zero"], ["items"]),
        node("RoiAlign", ["image", "rois", "items"], ["crops"], output_height=3, output_width=3),
        node("Conv", ["crops", "w"], ["features"]),
        node("Sigmoid", ["features"], ["y"]),
    ]
    feed = {"boxes": normal(1, 9, 4), "scores": normal(1, 2, 9), "image": normal(1, 4, 8, 8)}
    constants = {"limit": [5], "bar": np.float32([99]), "two": 2, "zero": [0], "w": normal(5, 4, 3, 3)}
    outputs = run_lamina(make_model(nodes, feed, ["rows", "y"], constants), feed)
    assert [output.shape for output in outputs] == [(0, 3), (0, 5, 1, 1)]


def test_integer_sums_are_exact_past_float32():
    x, w = np.full((1, 999, 2, 2), 255, np.uint8), np.full((2, 999, 1, 1), 127, np.int8)
    feed = {"x": x}
    for isa in ("reference", None):
        assert (run_lamina(single_node("ConvInteger", feed, {"w": w}), feed, isa=isa)[0] == 999 * 255 * 127).all()


def test_integer_product_with_a_zero_point_for_each_column():
    check("MatMulInteger", stored(np.uint8, 2, 5, 70), stored(np.uint8, 70, 9), np.uint8(3), stored(np.uint8, 9))


def test_normalisations_of_values_far_from_zero():
    x = 1000 + normal(2, 6, 5, 7)
    feed, ones, zeros = {"x": x}, np.ones(6, np.float32), np.zeros(6, np.float32)
    exact = x - x.mean((2, 3), np.float64, keepdims=True)
    exact /= np.sqrt(exact.var((2, 3), keepdims=True) + 1e-5)
    model = single_node("InstanceNormalization", feed, {"scale": ones, "bias": zeros})
    assert_close(run_lamina(model, feed), [exact.astype(np.float32)])


@pytest.mark.parametrize("bias_shape", [(5,), (2, 1, 5), (3, 1)])
def test_gemm_of_a_batch_with_stored_weights(bias_shape):
    feed, constants = {"x": normal(2, 3, 4)}, {"w": normal(4, 5), "bias": normal(*bias_shape)}
    outputs = run_lamina(single_node("Gemm", feed, constants, opset=29), feed)
    assert_close(outputs, [feed["x"] @ constants["w"] + constants["bias"]])


def test_older_forms():
    check("Hardmax", normal(2, 3, 4), opset=11)
    check("LRN", normal(2, 7, 3, 3), size=5, alpha=0.3, opset=7)
    check("GridSample", normal(1, 2, 4, 4), normal(1, 3, 3, 2), mode="bilinear", opset=16)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("GatherElements", [normal(2, 3), [[0, 2, 0]]]),
        ("GatherND", [normal(2, 3), [[0, -4]]]),
        ("ScatterElements", [normal(2, 3), [[-3, 0, 0]], normal(1, 3)]),
        ("ScatterND", [normal(2, 3), [[2**40]], normal(1, 3)]),
        ("RoiAlign", [normal(1, 1, 4, 4), normal(1, 4), [1]]),
    ],
)
def test_an_index_out_of_range_is_an_error(op, inputs):
    feed = {f"x{index}": np.asarray(value) for index, value in enumerate(inputs)}
    with pytest.raises(ValueError, match=f"{op}.*index .* out of range"):
        run_lamina(single_node(op, feed), feed)


def counting_loop(step):
    """Applies `step` to `total` until its sum reaches `bar` or `turns` run out, and stacks each turn's sum."""
    kinds = {"turn": TensorProto.INT64, "go": TensorProto.BOOL, "again": TensorProto.BOOL}
    ports = [
        [helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), shape) for name, shape in side.items()]
        for side in ({"turn": [], "go": [], "total": [None]}, {"again": [], "next": [None], "sum": []})
    ]
    nodes = [step, node("ReduceSum", ["next"], ["sum"], keepdims=0), node("Less", ["sum", "bar"], ["again"])]
    loop = node("Loop", ["turns", "yes", "x"], ["y", "sums"], body=helper.make_graph(nodes, "body", *ports))
    inputs = {"x": (np.float32, [3]), "turns": (np.int64, []), "bar": (np.float32, [])}
    return make_model([loop], inputs, {"y": (np.float32, [None]), "sums": (np.float32, [None])}, {"yes": True})


@pytest.mark.parametrize(("turns", "bar", "taken"), [(0, 99, 0), (5, 99, 5), (2**62, 99, 16)])
def test_a_loop_whose_value_grows(turns, bar, taken):
    feed = {"x": np.float32([1, 2, 3]), "turns": np.array(turns), "bar": np.array(bar, np.float32)}
    _, sums = agree(counting_loop(node("Concat", ["total", "x"], ["next"], axis=0)), feed)
    assert len(sums) == taken


def test_an_endless_loop_is_stopped():
    import lamina

    body = helper.make_graph([], "body", *([helper.make_tensor_value_info("go", TensorProto.BOOL, [])] for _ in "io"))
    body.input.insert(0, helper.make_tensor_value_info("turn", TensorProto.INT64, []))
    body.output.append(body.input[0])
    feed = {"yes": np.array(True)}
    model = make_model([node("Loop", ["", "yes"], ["turns"], body=body)], feed, {"turns": (np.int64, [None])})
    with pytest.raises(lamina.LimitError, match="1000000 turns"):
        run_lamina(model, feed, isa="reference")


def test_training_on_a_vast_batch_of_empty_images_ends():
    x = np.empty((1 << 32, 16, 0), np.float32)
    constants = {name: np.ones(16, np.float32) for name in ("scale", "bias", "mean", "variance")}
    model = single_node("BatchNormalization", {"x": x}, constants, ("y", "m", "v"), training_mode=1)
    assert [y.shape for y in run_lamina(model, [x])] == [x.shape, (16,), (16,)]
