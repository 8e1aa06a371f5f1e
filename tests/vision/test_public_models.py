"""`lamina run` on the corpus's models and photos."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder
from PIL import Image

from support import litert_interpreter, ort_session, pictures, run_interpreter
from support.vision import overlap, run_json

BEAR = "images/coco/test/images/000000000285.jpg"
SSD = "ssd_mobilenet_v1_coco_quant_metadata.tflite"


@pytest.mark.parametrize("name", ["yolov5n.onnx", "yolov5n_int8.tflite", "yolov8n_full_int8.tflite", SSD])
def test_the_bear_is_named_with_no_flags(cli, corpus, name):
    best = run_json(cli, "run", corpus / "models" / name, corpus / BEAR)["results"][0]["boxes"][0]
    assert best["label"] == "bear" and overlap(best["box"], [1, 69, 586, 633]) > 0.7


def test_ssd_outputs_are_taken_by_role(cli, corpus, tmp_path):
    model = schema.ModelT.InitFromPackedBuf((corpus / "models" / SSD).read_bytes())
    model.subgraphs[0].outputs = model.subgraphs[0].outputs[[2, 0, 3, 1]]
    model.metadata = None
    builder = Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (tmp_path / "m.tflite").write_bytes(builder.Output())
    permuted, original = (
        [box | {"label": None} for box in run_json(cli, "run", path, corpus / BEAR)["results"][0]["boxes"]]
        for path in (tmp_path / "m.tflite", corpus / "models" / SSD)
    )
    assert permuted == original != []


def test_collapsed_scores_of_a_real_file(cli, corpus):
    assert "scores have collapsed" in cli("run", corpus / "models/yolov8n_320_qdq.onnx", corpus / BEAR).stderr


@pytest.mark.parametrize("every", [20, pytest.param(1, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "name",
    ["mobilenet_v2_1.0_224_quant.tflite", "tf2_mobilenet_v2_1.0_224_ptq.tflite", "st_mobilenet_v2_1.0_224_int8.onnx"],
)
def test_top_1_is_within_a_point_of_the_formats_own_engine(cli, corpus, tmp_path, name, every):
    model, photos = corpus / "models" / name, sorted((corpus / "images/imagenet/test").iterdir())[::every]
    results = run_json(cli, "run", model, *photos, "--save-inputs", tmp_path)["results"]
    tensors = [np.load(path) for path in sorted(tmp_path.glob("*/*.npy"))]
    if name.endswith(".onnx"):
        session = ort_session(model)
        scores = [session.run(None, {session.get_inputs()[0].name: tensor})[0] for tensor in tensors]
    else:
        interpreter = litert_interpreter(model)
        scores = [run_interpreter(interpreter, [tensor])[0] for tensor in tensors]
    truth = np.array([int(photo.name[:4]) for photo in photos]) + scores[0].size - 1000
    ours = np.sum([result["classes"][0]["class"] for result in results] == truth)
    theirs = np.sum([score.argmax() for score in scores] == truth)
    print(f"{name}: {ours} right, against {theirs}, of {len(photos)}")
    # In a sample, one photo is more than a point.
    assert abs(ours - theirs) <= max(len(photos) / 100, 1) and ours > len(photos) / 2


def stretched(scale=1, offset=0):
    return lambda picture, height, width: pictures.stretch(picture, height, width) * float(scale) + offset


def boxed(scale, offset=0):
    return lambda picture, height, width: pictures.letterbox(picture, height, width) * float(scale) + offset


# What each publisher asks for, as stored values. Every other model must ask for a preset.
RECOGNISED = {
    "deeplabv3_mnv2_dm05_pascal_quant.tflite": stretched(),
    "mlperf_vww_96_int8.tflite": stretched(1, -128),
    "mobilenet_v1_0.25_224_float.tflite": stretched(1 / 127.5, -1),
    "mobilenet_v2_1.0_224_quant.tflite": stretched(),
    "mobilenet_v3_small_224_uint8.tflite": stretched(),
    "movenet_lightning_ptq.tflite": stretched(),
    SSD: stretched(),
    "st_mobilenet_v2_1.0_224_int8.onnx": stretched(),
    "tf2_mobilenet_v2_1.0_224_ptq.tflite": stretched(),
    "yolo11n_320_dynquant.onnx": boxed(1 / 255),
    "yolov5n.onnx": boxed(1 / 255),
    "yolov5n_fp16.onnx": boxed(1 / 255),
    "yolov5n_fp16.tflite": boxed(1 / 255),
    "yolov5n_int8.tflite": boxed(1),
    "yolov5n_leaky.onnx": boxed(1 / 255),
    "yolov5s_focus_320_hybrid.tflite": boxed(1 / 255),
    "yolov8n_320_qdq.onnx": boxed(1 / 255),
    "yolov8n_full_int8.tflite": boxed(1, -128),
    "yolov8n_hybrid.tflite": boxed(1 / 255),
}


@pytest.mark.parametrize("name", RECOGNISED)
def test_a_photo_is_prepared_as_the_publisher_says(cli, corpus, tmp_path, name):
    # Smaller than every input, since filters differ only where they shrink.
    picture = pictures.synthetic_picture(40, 80, 0)
    Image.fromarray(picture).save(tmp_path / "a.png")
    cli("run", corpus / "models" / name, tmp_path / "a.png", "--save-inputs", tmp_path, "--threads", 1)
    (tensor,) = (np.load(path)[0] for path in tmp_path.glob("*.npy"))
    tensor = tensor.transpose(1, 2, 0) if tensor.shape[0] == 3 else tensor
    expected = RECOGNISED[name](picture, *tensor.shape[:2])
    assert np.abs(tensor - expected).max() <= 1.3 * np.ptp(expected) / np.ptp(picture)


def test_every_other_model_asks_for_a_preset(cli, corpus):
    others = [path for path in (corpus / "models").iterdir() if path.suffix != ".tsv" and path.name not in RECOGNISED]
    assert others
    for path in others:
        photos = [corpus / BEAR] * (2 if path.stem == "vittrack" else 1)
        assert "--preprocess with one of" in cli("run", path, *photos, status=2).stderr


def test_yolox_with_its_preset(cli, corpus):
    document = run_json(cli, "run", corpus / "models/yolox_nano.onnx", corpus / BEAR, "--preprocess", "yolox")
    assert document["results"][0]["boxes"][0]["label"] == "bear"
