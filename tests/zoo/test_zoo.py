"""The built-in networks through a session."""

import numpy as np
import pytest

import lamina
from support import assert_close, relative_error, run_lamina
from support.pictures import synthetic_picture, unit


def feed_for(name, seed=0):
    side = lamina.InferenceSession(name).get_inputs()[0].shape[-1]
    return [unit(synthetic_picture(side, side, seed)).transpose(2, 0, 1)[None].copy()]


@pytest.mark.parametrize("suffix", ["", "_int8"])
@pytest.mark.parametrize(
    "network",
    ["mobilenet_v2", *(pytest.param(name, marks=pytest.mark.full) for name in ("ssd_mobilenet_v1", "yolov5n"))],
)
def test_fast_path_matches_the_references(network, suffix):
    name = f"zoo:{network}{suffix}"
    feed = feed_for(name)
    assert_close(run_lamina(name, feed), run_lamina(name, feed, isa="reference"))


@pytest.mark.parametrize(
    ("name", "scores"),
    [("zoo:mobilenet_v2", lambda outputs: outputs[0]), ("zoo:yolov5n", lambda outputs: outputs[0][..., 4:])],
)
def test_int8_twin_is_nearer_than_another_picture(name, scores):
    feed = feed_for(name)
    expected = scores(run_lamina(name, feed))
    twin, other = scores(run_lamina(f"{name}_int8", feed)), scores(run_lamina(name, feed_for(name, seed=1)))
    assert relative_error(twin, expected) < relative_error(other, expected) / 2


@pytest.mark.parametrize("name", ["zoo:ssd_mobilenet_v1", "zoo:ssd_mobilenet_v1_int8"])
def test_ssd_gives_ranked_boxes(name):
    boxes, classes, scores, count = run_lamina(name, feed_for(name))
    assert count == 10
    assert (boxes[..., 2:] > boxes[..., :2]).all()
    assert ((classes >= 0) & (classes < 90)).all()
    assert (np.diff(scores) <= 0).all()
