"""Meanings that engines often get wrong. Each answer is worked out from the operator's definition."""

import itertools

import numpy as np
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from onnx_cases import f32, floats, graph, image, one

import lamina
from support import assert_close, run_lamina, run_ort


def row(*values):
    return f32(values).reshape(1, 1, 1, -1)


def result(case):
    return run_lamina(*case)[0]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [({"nearest_mode": "floor"}, "000111222333"), ({}, "001112223333")],
)
def test_nearest_resize_follows_its_rounding(rounding, expected):
    mode = {"coordinate_transformation_mode": "asymmetric", **rounding}
    case = one("Resize", 13, row(0, 1, 2, 3), None, f32([1, 1, 1, 3]), **mode)
    assert_close(result(case), row(*map(int, expected)), 0)


@pytest.mark.parametrize(
    ("coordinates", "rounding"),
    list(
        itertools.product(
            ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
        )
    ),
)
def test_nearest_resize_from_26_to_64(coordinates, rounding):
    mode = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    model, feed = one("Resize", 19, row(*range(26)), None, None, np.int64([1, 1, 1, 64]), **mode)
    expected = ReferenceEvaluator(model).run(None, feed)
    if (coordinates, rounding) == ("asymmetric", "floor"):
        expected = run_ort(model, feed)  # in float32, 32 / (64 / 26) falls just short of 13
    assert_close(run_lamina(model, feed), expected, 0)


def test_same_padding_counts_the_dilation():
    x, w = floats(1, 2, 8, 8), floats(3, 2, 3, 3)
    same = result(one("Conv", 17, x, w, dilations=[2, 2], auto_pad="SAME_UPPER"))
    assert_close(same, run_ort(*one("Conv", 17, x, w, dilations=[2, 2], pads=[2, 2, 2, 2]))[0])


@pytest.mark.parametrize(("padding", "expected"), [("SAME_UPPER", (6, 7)), ("SAME_LOWER", (3, 9))])
def test_same_padding_with_a_stride(padding, expected):
    case = one("Conv", 17, row(1, 2, 3, 4), row(1, 1, 1), strides=[1, 2], auto_pad=padding)
    assert_close(result(case), row(*expected))


@pytest.mark.parametrize(("op", "expected"), [("MaxPool", (2, 5)), ("AveragePool", (1.5, 4))])
def test_ceil_mode_drops_a_window_that_starts_in_the_padding(op, expected):
    case = one(op, 17, row(1, 2, 3, 4, 5), kernel_shape=[1, 3], strides=[1, 3], pads=[0, 1, 0, 1], ceil_mode=1)
    assert_close(result(case), row(*expected))


@pytest.mark.parametrize(("padding", "kept"), [("SAME_UPPER", slice(0, 6)), ("SAME_LOWER", slice(1, 7))])
def test_same_padding_crops_a_transposed_convolution(padding, kept):
    x, w = floats(1, 2, 3, 3), floats(2, 3, 3, 3)
    whole = run_ort(*one("ConvTranspose", 17, x, w, strides=[2, 2]))[0]
    assert_close(result(one("ConvTranspose", 17, x, w, strides=[2, 2], auto_pad=padding)), whole[..., kept, kept])


def test_hard_swish_and_hard_sigmoid_have_their_own_slopes():
    assert_close(result(one("HardSwish", 17, row(1))), row(2 / 3))
    gated = [make_node("HardSigmoid", ["x"], ["gate"]), make_node("Mul", ["x", "gate"], ["y"])]
    assert_close(result(graph(gated, {"x": row(1)})), row(0.7))


def test_slice_end_is_clamped_in_64_bits():
    case = one("Slice", 17, row(*range(6)), *np.int64([[1], [2**63 - 1], [3], [2]]))
    assert_close(result(case), row(1, 3, 5), 0)


@pytest.mark.parametrize("limits", [["most", "overlap", "least"], []])
def test_no_detections_flow_through(limits):
    nodes = [
        make_node("NonMaxSuppression", ["boxes", "scores", *limits], ["found"]),
        make_node("Gather", ["found", "column"], ["chosen"], axis=1),
        make_node("Gather", ["boxes", "chosen"], ["y"], axis=1),
    ]
    constants = {"most": np.int64([5]), "overlap": f32([0.5]), "least": f32([0.9]), "column": np.int64(2)}
    feed = {"boxes": floats(1, 6, 4), "scores": np.full((1, 2, 6), 0.1, f32)}
    found, boxes = run_lamina(*graph(nodes, feed, constants, outputs={"found": np.int64, "y": f32}))
    assert (found.shape, boxes.shape) == ((0, 3), (1, 0, 4))


@pytest.mark.parametrize("exported", ["sum", "gate"])
@pytest.mark.parametrize("activation", ["Relu", "Sigmoid"])
def test_a_fused_tensor_that_is_an_output_is_kept(activation, exported):
    nodes = [make_node("Conv", ["x", "w"], ["sum"]), make_node(activation, ["sum"], ["gate"])]
    nodes.append(make_node("Mul", ["sum", "gate"], ["y"]))
    case = graph(nodes, {"x": image}, {"w": floats(8, 4, 3, 3)}, outputs={exported: f32, "y": f32})
    assert_close(run_lamina(*case), run_ort(*case))


def test_free_height_and_width():
    nodes = [
        make_node("Conv", ["x", "w"], ["half"], strides=[2, 2], pads=[1, 1, 1, 1]),
        make_node("Resize", ["half", "", "double"], ["whole"]),
        make_node("Concat", ["whole", "x"], ["both"], "join", axis=1),
        make_node("Shape", ["both"], ["shape"]),
        make_node("Gather", ["shape", "leading"], ["kept"]),
        make_node("Concat", ["kept", "rest"], ["flat"], axis=0),
        make_node("Reshape", ["both", "flat"], ["y"]),
    ]
    constants = {
        "w": floats(4, 3, 3, 3),
        "double": f32([1, 1, 2, 2]),
        "leading": np.int64([0, 1]),
        "rest": np.int64([-1]),
    }
    model, _ = graph(nodes, {"x": (f32, [1, 3, "height", "width"])}, constants)
    session = lamina.InferenceSession(model.SerializeToString(), threads=1)
    with pytest.raises(lamina.ModelError, match="join") as error:
        session.run(None, {"x": floats(1, 3, 7, 8)})
    assert "1x4x8x8" in str(error.value)
    assert "1x3x7x8" in str(error.value)
    for size in [(8, 8), (2, 30), (8, 8)]:
        feed = {"x": floats(1, 3, *size)}
        assert_close(session.run(None, feed), run_ort(model, feed))


@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_resize_settles_close_calls_as_onnx_runtime_does(coordinates, rounding):
    mode = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    for before, after in [(14, 8), (10, 6), (7, 19), (7, 4), (20, 26), (40, 26), (26, 28)]:
        case = one("Resize", 19, row(*range(before)), None, None, np.int64([1, 1, 1, after]), **mode)
        assert_close(run_lamina(*case), run_ort(*case), 0)
