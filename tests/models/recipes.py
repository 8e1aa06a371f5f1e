"""How each model takes a picture, and which pictures the tests use."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from support import CORPUS, corpus_path
from support.pictures import imagenet, letterbox, nudge, stretch, synthetic_picture, unit


def raw(picture):
    return picture.astype(np.float32)


def signed(picture):
    return picture / np.float32(127.5) - 1


def luma(picture):
    return unit(picture) @ np.float32([[0.299], [0.587], [0.114]])


class Recipe(NamedTuple):
    scale: Callable = raw  # an 8-bit input takes the pixels as they are
    fit: Callable = stretch
    bgr: bool = False
    size: tuple = (None, None)  # where the file leaves it free
    head: str | None = None  # a detector's kind of output
    first_class: int | None = None  # of an ImageNet classifier


YOLO = Recipe(unit, letterbox, head="yolo")
CORPUS_MODELS = {
    "deeplabv3_mnv2_dm05_pascal_quant.tflite": Recipe(),
    "mediapipe_face_full_range_sparse.tflite": Recipe(signed),
    "mediapipe_palm_detection_lite.tflite": Recipe(unit),
    "mediapipe_selfie_segmentation.tflite": Recipe(unit),
    "mlperf_resnet8_cifar10_float.tflite": Recipe(),
    "mlperf_vww_96_int8.tflite": Recipe(),
    "mnist_cntk.onnx": Recipe(luma),
    "mobilenet_v1_0.25_224_float.tflite": Recipe(signed),
    "mobilenet_v2_1.0_224_quant.tflite": Recipe(first_class=1),
    "mobilenet_v3_small_224_uint8.tflite": Recipe(first_class=1),
    "mobilenetv2_qdq_opset12.onnx": Recipe(imagenet, first_class=0),
    "movenet_lightning_ptq.tflite": Recipe(),
    "ppocr_v2_rec_lstm.onnx": Recipe(signed, bgr=True, size=(32, 200)),
    "ppocr_v3_det.onnx": Recipe(imagenet, bgr=True, size=(352, 480)),
    "shufflenet-v2-12-int8.onnx": Recipe(imagenet),
    "ssd_mobilenet_v1_coco_quant_metadata.tflite": Recipe(head="ssd"),
    "st_mobilenet_v2_1.0_224_int8.onnx": Recipe(first_class=0),
    "super_resolution_espcn.onnx": Recipe(luma),
    "tf2_mobilenet_v2_1.0_224_ptq.tflite": Recipe(first_class=1),
    "ultraface_rfb_320.onnx": Recipe(lambda picture: (raw(picture) - 127) / 128),
    "vittrack.onnx": Recipe(imagenet),
    "yolo11n_320_dynquant.onnx": YOLO,
    "yolov5n.onnx": YOLO,
    "yolov5n_fp16.onnx": YOLO,
    "yolov5n_fp16.tflite": YOLO,
    "yolov5n_int8.tflite": YOLO,
    "yolov8n_full_int8.tflite": YOLO,
    "yolov8n_hybrid.tflite": YOLO,
    "yolox_nano.onnx": Recipe(raw, partial(letterbox, centred=False), bgr=True, head="yolox"),
    "yunet_n_dynamic.onnx": Recipe(bgr=True, size=(256, 352)),
    # These three detect nothing meaningful in any engine.
    "yolov5n_leaky.onnx": Recipe(unit, letterbox),
    "yolov5s_focus_320_hybrid.tflite": Recipe(unit, letterbox),
    "yolov8n_320_qdq.onnx": Recipe(unit, letterbox),
}
QUANTISED_CORPUS_MODELS = [
    name for name in CORPUS_MODELS if any(word in name for word in ("quant", "int8", "qdq", "ptq", "hybrid"))
]


def read_photo(path):
    return np.asarray(Image.open(path).convert("RGB"))


def five_pictures():
    """A room, a bear, a stop sign, a skier and two ball players; or noise, without the corpus."""
    if CORPUS is None:
        return [synthetic_picture(480, 640, seed) for seed in range(100, 105)]
    return [read_photo(corpus_path(f"images/coco/test/images/{n:012}.jpg")) for n in (139, 285, 724, 785, 872)]


def input_size(port, recipe):
    """Height and width."""
    declared = port.shape[1:3] if port.shape[3] == 3 else port.shape[2:]
    return [extent if extent > 0 else chosen for extent, chosen in zip(declared, recipe.size, strict=True)]


def _input(port, recipe, picture, nudged):
    picture = recipe.fit(picture, *input_size(port, recipe))
    picture = (nudge(picture) if nudged else picture)[..., :: -1 if recipe.bgr else 1]
    values = recipe.scale(picture) if port.dtype.kind == "f" else raw(picture) - 128 * (port.dtype == np.int8)
    return (values if port.shape[3] == 3 else values.transpose(2, 0, 1))[None].astype(port.dtype, order="C")


def make_feed(model, recipe, picture, nudged=False):
    return [_input(port, recipe, picture, nudged) for port in model.inputs]
