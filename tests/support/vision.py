"""Small models with the heads that `lamina run` knows, and ways to read what the command gives."""

import json

import numpy as np
import onnx
from onnx.helper import make_node
from PIL import Image

from .onnx_models import make_model, single_node
from .pictures import synthetic_picture

SIDE = 64
IMAGE = {"x": (np.float32, (1, 3, SIDE, SIDE))}


def save(model, path, **metadata):
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def save_photo(path, height=SIDE, width=SIDE, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(synthetic_picture(min(height, 128), min(width, 128), seed))
    picture.resize((width, height), Image.Resampling.NEAREST).save(path, compress_level=1)
    return path


def run_json(cli, *arguments, **options):
    return json.loads(cli(*arguments, "--format", "json", "--threads", 1, **options).stdout)


def identity(shape, dtype=np.uint8):
    return single_node("Identity", {"x": (dtype, shape)})


def replaying(values, image=IMAGE):
    """A model that gives `values` whatever the photo, and whose graph shows no head."""
    nodes = [
        make_node("ReduceMax", ["x"], ["peak"], keepdims=0),
        make_node("IsNaN", ["peak"], ["never"]),
        make_node("Where", ["never", "zero", "values"], ["y"]),
    ]
    return make_model(nodes, image, ["y"], {"values": values, "zero": np.zeros((), values.dtype)})


def classifier(classes=10, softmax=True, nudge=0.0):
    """Three named convolutions on a uint8 image. `nudge` disturbs the second one."""
    random = np.random.default_rng(0)
    weights = {
        "w1": random.normal(0, 0.01, (8, 3, 3, 3)),
        "w2": random.normal(0, 0.2, (8, 8, 3, 3)) + nudge * random.normal(0, 0.2, (8, 8, 3, 3)),
        "w3": random.normal(0, 0.2, (8, 8, 3, 3)),
        "w4": random.normal(0, 0.1, (8 * 8 * 8, classes)),
        "middle": 128,
    }
    window = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
    nodes = [
        make_node("Cast", ["x"], ["pixels"], to=onnx.TensorProto.FLOAT),
        make_node("Sub", ["pixels", "middle"], ["centred"]),
        make_node("Conv", ["centred", "w1"], ["c1"], "first", **window),
        make_node("Relu", ["c1"], ["r1"]),
        make_node("Conv", ["r1", "w2"], ["c2"], "second", **window),
        make_node("Conv", ["c2", "w3"], ["c3"], "third", **window),
        make_node("Flatten", ["c3"], ["flat"]),
        make_node("MatMul", ["flat", "w4"], ["logits"]),
        make_node("Softmax" if softmax else "Identity", ["logits"], ["y"]),
    ]
    constants = {name: np.float32(value) for name, value in weights.items()}
    return make_model(nodes, {"x": (np.uint8, ("batch", 3, SIDE, SIDE))}, ["y"], constants)


def _cells():
    return np.stack(np.meshgrid(np.arange(SIDE // 8), np.arange(SIDE // 8)), -1).reshape(-1, 2)


def _features(channels):
    """Nodes and constants that give `channels` logits for each cell of 8x8 pixels."""
    weights = np.random.default_rng(1).normal(0, 0.1, (channels, 3, 8, 8))
    weights -= weights.mean((1, 2, 3), keepdims=True)
    nodes = [
        make_node("Conv", ["x", "w"], ["map"], "stem", strides=[8, 8]),
        make_node("Reshape", ["map", "rows"], ["logits"]),
    ]
    return nodes, {"w": np.float32(weights), "rows": np.int64([1, channels, -1])}


def yolov5(classes=3, normalised=False):
    unit = SIDE if normalised else 1
    nodes, constants = _features(5 + classes)
    nodes += [
        make_node("Transpose", ["logits"], ["anchors"], perm=[0, 2, 1]),
        make_node("Sigmoid", ["anchors"], ["all"]),
        make_node("Split", ["all", "parts"], ["xy", "wh", "scores"], axis=2),
        make_node("Add", ["xy", "grid"], ["cell"]),
        make_node("Mul", ["cell", "stride"], ["centre"]),
        make_node("Mul", ["wh", "two"], ["doubled"]),
        make_node("Pow", ["doubled", "two"], ["squared"]),
        make_node("Mul", ["squared", "anchor"], ["size"]),
        make_node("Concat", ["centre", "size", "scores"], ["y"], axis=2),
    ]
    numbers = {"grid": _cells(), "stride": 8 / unit, "two": 2, "anchor": 30 / unit}
    constants |= {"parts": np.int64([2, 2, 1 + classes])} | {name: np.float32(x) for name, x in numbers.items()}
    return make_model(nodes, IMAGE, ["y"], constants)


def yolov8(classes=3, step=None):
    """With `step`, boxes and scores are quantised together at that scale."""
    nodes, constants = _features(64 + classes)
    nodes += [
        make_node("Split", ["logits", "parts"], ["sides", "classes"], axis=1),
        make_node("Reshape", ["sides", "bins"], ["binned"]),
        make_node("Softmax", ["binned"], ["chances"], axis=1),
        make_node("Conv", ["chances", "range"], ["expected"]),
        make_node("Reshape", ["expected", "four"], ["distances"]),
        make_node("Add", ["distances", "grid"], ["cells"]),
        make_node("Mul", ["cells", "stride"], ["boxes"]),
        make_node("Sigmoid", ["classes"], ["scores"]),
        make_node("Concat", ["boxes", "scores"], ["joined" if step else "y"], axis=1),
    ]
    shapes = {"parts": [64, classes], "bins": [1, 16, 4, -1], "four": [1, 4, -1]}
    grid = np.concatenate([_cells().T, np.ones_like(_cells().T)])
    numbers = {"range": np.arange(16).reshape(1, 16, 1, 1) / 4, "grid": grid, "stride": 8}
    if step:
        numbers["step"] = step
        nodes += [
            make_node("QuantizeLinear", ["joined", "step"], ["stored"]),
            make_node("DequantizeLinear", ["stored", "step"], ["y"]),
        ]
    constants |= {name: np.int64(x) for name, x in shapes.items()} | {n: np.float32(x) for n, x in numbers.items()}
    return make_model(nodes, IMAGE, ["y"], constants)


def overlap(a, b):
    common = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return common / (np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - common)
