"""Trained models, quantised with no expert's flags."""

import json
import subprocess
import sys

import pytest

from models.detections import agreement_f1, candidates, suppress
from models.recipes import read_photo
from support import ort_session, run_litert
from support.pictures import letterbox, unit

BEAR = 21


@pytest.fixture
def quantised(cli, corpus, tmp_path):
    def run(name, photos, *flags):
        source = corpus / "models" / name
        arguments = ["--calib", corpus / "images" / photos / "calib", "-o", tmp_path / name, "--format", "json"]
        summary = json.loads(cli("quantize", source, *arguments, *flags).stdout)
        assert {layer["precision"] for layer in summary["layers"]} == {"int8"}
        return source, tmp_path / name, summary

    return run


def test_vela_puts_all_of_mobilenet_on_the_npu(quantised, tmp_path):
    _, path, summary = quantised(
        "mobilenet_v1_0.25_224_float.tflite", "imagenet", "--preprocess", "signed", "--io", "int8"
    )
    assert summary["agreement"]["top1"] >= 0.8 and not summary["float_operators"]
    command = [sys.executable, "-m", "ethosu.vela", path, "--output-dir", tmp_path]
    assert "CPU operators = 0 " in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.full
def test_yolov5n_agrees_with_its_float_self(cli, corpus, quantised):
    source, path, _ = quantised("yolov5n.onnx", "coco")
    photos = corpus / "images/coco/test"
    result = json.loads(cli("eval", path, "--against", source, "--data", photos, "--format", "json").stdout)
    assert result["agreement"]["f1"] >= 0.93
    assert result["accuracy"]["map50"] >= result["against"]["accuracy"]["map50"] - 0.01
    sessions, found = [ort_session(model, optimise=True) for model in (path, source)], [[], []]
    for photo in sorted(photos.rglob("*.jpg")):
        feed = {"images": unit(letterbox(read_photo(photo), 640, 640)).transpose(2, 0, 1)[None]}
        for session, detections in zip(sessions, found, strict=True):
            detections.append(suppress(candidates(session.run(None, feed), "yolo", 640, 0.25)))
    assert agreement_f1(*found) >= 0.93


@pytest.mark.full
def test_hybrid_yolov8n_becomes_full_integer_and_finds_the_bear(cli, corpus, quantised):
    _, path, summary = quantised("yolov8n_hybrid.tflite", "coco")
    photo = corpus / "images/coco/test/images/000000000285.jpg"
    assert not summary["float_operators"] and " bear" in cli("run", path, photo).stdout
    outputs = run_litert(path, [unit(letterbox(read_photo(photo), 640, 640))[None]])
    assert suppress(candidates(outputs, "yolo", 640, 0.5))[:, 5].tolist() == [BEAR]
