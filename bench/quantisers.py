"""Holds `lamina quantize` against ONNX Runtime's quantiser and NNCF: python -m bench.quantisers [MODEL...]

Needs LAMINA_CORPUS, PyTorch, timm and NNCF. Every quantiser gets the same tensors. ONNX files are then run by ONNX
Runtime, TFLite files by LiteRT, and OpenVINO's own format by OpenVINO. The peers' files are kept and reused.
"""

import argparse
import logging
import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from models.detections import agreement_f1, candidates, suppress
from models.recipes import raw, read_photo, signed
from support import BUILD, corpus_path, litert_interpreter, ort_session, run_interpreter
from support.pictures import imagenet, letterbox, stretch, unit

from .engines import import_openvino

FOLDER = BUILD / "models" / "quantisers"
CALIBRATION_PHOTOS = 32

Run = Callable[[np.ndarray], list[np.ndarray]]


class Case(NamedTuple):
    prepare: Callable[[np.ndarray], np.ndarray]
    head: str | None = None  # a detector's


def _cropped(picture: np.ndarray) -> np.ndarray:
    top, left = ((extent - 224) // 2 for extent in picture.shape[:2])
    return imagenet(picture[top : top + 224, left : left + 224]).transpose(2, 0, 1)


CASES = {
    "yolov5n.onnx": Case(lambda picture: unit(letterbox(picture, 640, 640)).transpose(2, 0, 1), "yolo"),
    "yolox_nano.onnx": Case(lambda picture: raw(letterbox(picture, 416, 416, False)).transpose(2, 0, 1)[::-1], "yolox"),
    "mobilenet_v1_0.25_224_float.tflite": Case(lambda picture: signed(stretch(picture, 224, 224))),
    "mobilenetv2_100.ra_in1k": Case(_cropped),
    "mobilenetv3_large_100.ra_in1k": Case(_cropped),
    "efficientnet_b0.ra_in1k": Case(_cropped),
}


def float_model(name: str) -> Path:
    if name.endswith((".onnx", ".tflite")):
        return corpus_path(f"models/{name}")
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        import timm
        import torch

        network = timm.create_model(name, pretrained=True).eval()
        torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), path, dynamo=False, opset_version=17)
    return path


def tensors(case: Case, part: str) -> Iterator[np.ndarray]:
    photos = sorted(corpus_path(f"images/{'coco' if case.head else 'imagenet'}/{part}").rglob("*.jpg"))
    if part == "calib":
        photos = [photos[i * len(photos) // CALIBRATION_PHOTOS] for i in range(CALIBRATION_PHOTOS)]
    return (np.ascontiguousarray(case.prepare(read_photo(photo))[None], np.float32) for photo in photos)


def head_nodes(model: onnx.ModelProto) -> list[str]:
    """What follows the last convolutions, which an expert tells the peers to leave in float."""
    needed, names = set(), []
    for node in reversed(model.graph.node):
        if node.op_type == "Conv" or needed & set(node.output):
            needed |= set(node.input)
        elif node.op_type != "Constant":
            names.append(node.name)
    return names


def at_opset_13(source: Path) -> onnx.ModelProto:
    """Per-channel scales need it."""
    model = onnx.load(source)
    return model if model.opset_import[0].version >= 13 else onnx.version_converter.convert_version(model, 13)


def with_lamina(source: Path, target: Path, case: Case) -> None:
    folder = FOLDER / "tensors"
    folder.mkdir(exist_ok=True)
    for index, tensor in enumerate(tensors(case, "calib")):
        np.save(folder / f"{index:02}.npy", tensor)
    command = [BUILD / "lamina", "quantize", source, "--calib", folder, "-o", target, "--threads", "1"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def with_ort(source: Path, target: Path, case: Case, method: str) -> None:
    from onnxruntime import quantization

    onnx.save(at_opset_13(source), target)
    quantization.quant_pre_process(target, target, skip_symbolic_shape=True)
    model = onnx.load(target)
    target.unlink()
    feeds = ({model.graph.input[0].name: tensor} for tensor in tensors(case, "calib"))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    quantization.quantize_static(
        model,
        target,
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
        nodes_to_exclude=head_nodes(model) if case.head else [],
    )


def with_nncf(source: Path, target: Path, case: Case, preset: str) -> None:
    openvino = import_openvino()
    import nncf

    nncf.disable_logging()
    is_onnx = source.suffix == ".onnx"
    model: Any = at_opset_13(source) if is_onnx else openvino.Core().read_model(source)
    feeds = [{model.graph.input[0].name if is_onnx else 0: tensor} for tensor in tensors(case, "calib")]
    ignored = nncf.IgnoredScope(names=head_nodes(model), validate=False) if case.head else None
    result = nncf.quantize(model, nncf.Dataset(feeds), preset=nncf.QuantizationPreset(preset), ignored_scope=ignored)
    if is_onnx:
        onnx.save(result, target)
    else:
        openvino.save_model(result, target, compress_to_fp16=False)


QUANTISERS = {
    "Lamina": with_lamina,
    "ORT min-max": partial(with_ort, method="MinMax"),
    "ORT percentile": partial(with_ort, method="Percentile"),
    "NNCF mixed": partial(with_nncf, preset="mixed"),
    "NNCF default": partial(with_nncf, preset="performance"),
}


def runner(path: Path) -> Run:
    if path.suffix == ".tflite":
        interpreter = litert_interpreter(path)
        return lambda tensor: run_interpreter(interpreter, [tensor])
    if path.suffix == ".xml":
        compiled = import_openvino().compile_model(
            path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        )
        return lambda tensor: list(compiled(tensor).values())
    session = ort_session(path, optimise=True)
    return lambda tensor: session.run(None, {session.get_inputs()[0].name: tensor})


def predictions(path: Path, case: Case) -> list[np.ndarray]:
    run = runner(path)
    if case.head:
        return [suppress(candidates(run(x), case.head, x.shape[-1], 0.25)) for x in tensors(case, "test")]
    return [run(tensor)[0].argmax() for tensor in tensors(case, "test")]


def compare(name: str, labels: list[str]) -> None:
    case, source = CASES[name], float_model(name)
    wanted = predictions(source, case)
    for label in labels:
        if source.suffix == ".tflite" and label.startswith("ORT"):
            continue
        suffix = ".xml" if source.suffix == ".tflite" and label != "Lamina" else source.suffix
        target, cost = FOLDER / f"{source.stem}.{label.replace(' ', '-')}{suffix}", ""
        if label == "Lamina" or not target.exists():
            start = sum(os.times()[:4])
            QUANTISERS[label](source, target, case)
            cost = f"{sum(os.times()[:4]) - start:.1f} s of processor time"
        got = predictions(target, case)
        agreement = agreement_f1(got, wanted) if case.head else np.mean(np.equal(got, wanted))
        print(f"{name:36}{label:16}{'F1' if case.head else 'top-1':6}{agreement:.3f}  {cost}", flush=True)


if __name__ == "__main__":
    os.environ.update(NNCF_CI="1", HF_HUB_DISABLE_TELEMETRY="1")  # no telemetry
    logging.disable(logging.WARNING)
    FOLDER.mkdir(parents=True, exist_ok=True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--only", action="append", choices=QUANTISERS, help="a quantiser to run")
    arguments = parser.parse_args()
    for chosen in arguments.models:
        compare(chosen, arguments.only or list(QUANTISERS))
