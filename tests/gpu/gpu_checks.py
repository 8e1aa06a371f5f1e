"""What the GPU tests share."""

import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support import ROOT, assert_close, make_model, relative_error, run_ort
from support.halves import half_tolerance, with_halves
from support.judge import is_yolo_head, yolo_rows
from support.onnx_models import model_source, named

HERE = Path(__file__).parent
sys.path += [str(ROOT), str(ROOT / "tests" / "random_graphs")]

NETWORKS = ("mobilenet_v2", "ssd_mobilenet_v1", "yolov5n", "resnet18")


def toolkit_headers():
    compiler = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    folder = Path(compiler).resolve().parents[1] / "include"
    if not (folder / "nvrtc.h").exists():
        pytest.skip("the CUDA toolkit is not installed")
    return folder


@cache
def network(name, side=None):
    """One of the benchmark's networks, at its own size or another, and an input."""
    from bench import networks
    from bench.builder import Builder

    define = getattr(networks, name)
    usual, preprocess = networks.NETWORKS[define]
    first, second = networks.samples(side or usual, preprocess, 2)
    net = Builder(first, networks.SEED)
    return net.finish(name, **define(net)), [second]


def run_on(device, model, feed, **options):
    """The outputs, and the steps that made them."""
    import lamina

    session = lamina.InferenceSession(model_source(model), threads=1, device=device, **options)
    return session.run(None, named(session, feed)), session.get_plan()["steps"]


def scores_apart(outputs):
    return [part for y in outputs for part in (np.hsplit(yolo_rows(y), [4]) if is_yolo_head(y) else [y])]


def check_on(device, model, feed, **options):
    """All of it runs on the GPU, and agrees with ONNX Runtime. Gives the steps."""
    outputs, steps = run_on(device, model, feed, **options)
    expected, tolerance = scores_apart(run_ort(model, feed)), None
    if options.get("precision") == "fast":
        rounded = scores_apart(run_ort(with_halves(model), feed))
        tolerance = half_tolerance(max(map(relative_error, rounded, expected)))
    assert_close(scores_apart(outputs), expected, tolerance)
    assert [(step["op"], step["reason"]) for step in steps if step["unit"] != "gpu"] == []
    return steps


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def small_network():
    """A layer of each kind, with ragged tiles."""
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1"], ["a"], pads=[1] * 4),
        node("Conv", ["a", "w2", "b2"], ["b"], pads=[1] * 4, strides=[2, 2]),
        node("Relu", ["b"], ["c"]),
        node("Conv", ["c", "w3"], ["d"], pads=[1] * 4, group=40),
        node("Add", ["d", "c"], ["e"]),
        node("Conv", ["e", "w4"], ["f"]),
        node("Softmax", ["f"], ["y"], axis=1),
    ]
    weights = {"w1": normal(20, 3, 3, 3) / 5, "w2": normal(40, 20, 3, 3) / 13, "b2": normal(40)}
    weights |= {"w3": normal(40, 1, 3, 3) / 3, "w4": normal(35, 40, 1, 1) / 6}
    feed = {"x": normal(1, 3, 13, 17)}
    return make_model(nodes, feed, ["y"], weights), feed
