"""Makes the benchmark's four ONNX networks, with seeded random weights: python -m bench.networks [FOLDER]"""

import fcntl
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from support import BUILD
from support.pictures import imagenet, synthetic_picture, unit

from .builder import Builder, Value

FOLDER = BUILD / "models"
SEED = 1


def mobilenet_v2(net: Builder) -> dict[str, str]:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    x = net.relu6(net.conv(net.input, 32, 3, 2))
    for expansion, channels, blocks, stride in stages:
        for block in range(blocks):
            y = x if expansion == 1 else net.relu6(net.conv(x, len(x.sample) * expansion))
            y = net.relu6(net.conv(y, len(y.sample), 3, 1 if block else stride, depthwise=True))
            y = net.conv(y, channels, shift=0)
            x = net.add(x, y) if block else y
    return {"output": net.classify(net.relu6(net.conv(x, 1280)), 1000)}


def resnet18(net: Builder) -> dict[str, str]:
    x = net.max_pool(net.relu(net.conv(net.input, 64, 7, 2)), 3, 2)
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // len(x.sample)
        y = net.conv(net.relu(net.conv(x, channels, 3, stride)), channels, 3, shift=-0.2)
        x = net.relu(net.add(y, x if stride == 1 else net.conv(x, channels, 1, stride)))
    return {"output": net.classify(x, 1000)}


def ssd_mobilenet_v1(net: Builder) -> dict[str, str]:
    x, trunk = net.relu6(net.conv(net.input, 32, 3, 2)), []
    for channels, stride in [
        (64, 1),
        (128, 2),
        (128, 1),
        (256, 2),
        (256, 1),
        (512, 2),
        *[(512, 1)] * 5,
        (1024, 2),
        (1024, 1),
    ]:
        x = net.relu6(net.conv(net.relu6(net.conv(x, len(x.sample), 3, stride, depthwise=True)), channels))
        trunk.append(x)
    maps = [trunk[10], trunk[12]]
    for channels in (512, 256, 256, 128):
        maps.append(net.relu6(net.conv(net.relu6(net.conv(maps[-1], channels // 2)), channels, 3, 2)))

    def head(values: int, shift: float) -> str:
        rows = []
        for level, features in enumerate(maps):
            y = net.conv(features, (6 if level else 3) * values, shift=shift)
            rows.append(net.reshape(net.node("Transpose", y.name, perm=[0, 2, 3, 1]), [1, -1, values]))
        return net.node("Concat", *rows, axis=1)

    return {"boxes": head(4, 0), "scores": net.node("Sigmoid", head(91, -4))}


def _yolo_decode(net: Builder, features: Value, stride: int, anchors: list[int]) -> str:
    side = features.sample.shape[1]
    y = net.reshape(net.conv(features, 255, shift=-2).name, [1, 3, 85, side, side])
    y = net.node("Sigmoid", net.node("Transpose", y, perm=[0, 1, 3, 4, 2]))
    centre, size, scores = net.node("Split", y, np.int64([2, 2, 81]), outputs=3, axis=4)
    shape, two = (1, 3, side, side, 2), np.float32(2)
    grid = np.broadcast_to(np.stack(np.meshgrid(*[np.arange(side, dtype=np.float32) - 0.5] * 2), -1), shape)
    centre = net.node("Mul", net.node("Add", net.node("Mul", centre, two), grid), np.float32(stride))
    size = net.node("Pow", net.node("Mul", size, two), two)
    size = net.node("Mul", size, np.broadcast_to(np.float32(anchors).reshape(3, 1, 1, 2), shape))
    return net.reshape(net.node("Concat", centre, size, scores, axis=4), [1, 3 * side * side, 85])


def yolov5n(net: Builder) -> dict[str, str]:
    def conv(x: Value, channels: int, kernel: int = 1, stride: int = 1) -> Value:
        return net.silu(net.conv(x, channels, kernel, stride))

    def c3(x: Value, channels: int, blocks: int = 1, shortcut: bool = False) -> Value:
        y = conv(x, channels // 2)
        for _ in range(blocks):
            z = conv(conv(y, channels // 2), channels // 2, 3)
            y = net.add(y, z) if shortcut else z
        return conv(net.concat(y, conv(x, channels // 2)), channels)

    levels = [conv(net.input, 16, 6, 2)]
    for channels, blocks in [(32, 1), (64, 2), (128, 3), (256, 1)]:
        levels.append(c3(conv(levels[-1], channels, 3, 2), channels, blocks, shortcut=True))
    pools = [conv(levels[4], 128)]
    for _ in range(3):
        pools.append(net.max_pool(pools[-1], 5, 1))
    top = conv(conv(net.concat(*pools), 256), 128)
    middle = conv(c3(net.concat(net.upsample(top), levels[3]), 128), 64)
    small = c3(net.concat(net.upsample(middle), levels[2]), 64)
    medium = c3(net.concat(conv(small, 64, 3, 2), middle), 128)
    large = c3(net.concat(conv(medium, 128, 3, 2), top), 256)
    rows = [
        _yolo_decode(net, small, 8, [10, 13, 16, 30, 33, 23]),
        _yolo_decode(net, medium, 16, [30, 61, 62, 45, 59, 119]),
        _yolo_decode(net, large, 32, [116, 90, 156, 198, 373, 326]),
    ]
    return {"output": net.node("Concat", *rows, axis=1)}


Preprocess = Callable[[np.ndarray], np.ndarray]
# Each network's side and preprocessing.
NETWORKS: dict[Callable[[Builder], dict[str, str]], tuple[int, Preprocess]] = {
    mobilenet_v2: (224, imagenet),
    ssd_mobilenet_v1: (300, unit),
    yolov5n: (640, unit),
    resnet18: (224, imagenet),
}


def samples(side: int, preprocess: Preprocess, count: int = 4) -> list[np.ndarray]:
    return [preprocess(synthetic_picture(side, side, seed)).transpose(2, 0, 1)[None].copy() for seed in range(count)]


def write_qdq(source: Path, target: Path, calibration: list[np.ndarray]) -> None:
    """ONNX Runtime's static quantisation: uint8 activations and per-channel int8 weights."""
    from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

    name = onnx.load(source).graph.input[0].name
    feeds = ({name: sample} for sample in calibration)

    class Reader(CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    logging.disable(logging.WARNING)
    partial = target.with_suffix(".partial")
    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8}
    quantize_static(source, partial, Reader(), QuantFormat.QDQ, per_channel=True, **types)
    partial.replace(target)
    logging.disable(logging.NOTSET)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other processes out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def make_networks(folder: Path = FOLDER) -> list[Path]:
    """Writes NAME_float.onnx and NAME_qdq.onnx for each network that `folder` lacks, and returns all eight paths."""
    paths = []
    for define, (side, preprocess) in NETWORKS.items():
        plain, quantised = (folder / f"{define.__name__}_{form}.onnx" for form in ("float", "qdq"))
        with locked(folder):
            if not (plain.exists() and quantised.exists()):
                calibration = samples(side, preprocess)
                net = Builder(calibration[0], SEED)
                onnx.save(net.finish(define.__name__, **define(net)), plain)
                write_qdq(plain, quantised, calibration)
        paths += [plain, quantised]
    return paths


if __name__ == "__main__":
    print(*make_networks(*map(Path, sys.argv[1:2])), sep="\n")
