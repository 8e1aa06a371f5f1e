"""Recognising a model, decoding its outputs and naming its classes."""

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image

from support import make_model, run_ort
from support.vision import IMAGE, SIDE, classifier, overlap, replaying, run_json, save, save_photo, yolov5, yolov8


@pytest.fixture
def predict(cli, tmp_path):
    """The JSON for a model on a photo. The input is left in x.npy."""

    def run(model, *flags, size=(SIDE, SIDE), **metadata):
        model, photo = save(model, tmp_path / "m.onnx", **metadata), save_photo(tmp_path / "a.png", *size)
        return run_json(cli, "run", model, photo, "--save-inputs", tmp_path, *flags)

    return run


def rows(document):
    return [[box["class"], box["score"], *box["box"]] for box in document["results"][0]["boxes"]]


def suppressed(boxes, scores):
    """Rows of class, score and corners, from centres with sizes and a score for each class."""
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    kept = []
    for i in np.argsort(-scores.max(1), kind="stable"):
        best = scores[i].argmax()
        if scores[i, best] > 0.25 and all(k[0] != best or overlap(k[2:], corners[i]) <= 0.45 for k in kept):
            kept.append([best, scores[i, best], *corners[i]])
    assert 3 < len(kept) < (scores.max(1) > 0.25).sum()
    return np.clip(kept, 0, SIDE)


@pytest.mark.parametrize("normalised", [False, True])
def test_a_yolov5_head_is_recognised_and_decoded(predict, tmp_path, normalised):
    model = yolov5(normalised=normalised)
    document = predict(model)
    assert document["decode"]["settings"] == "yolov5" and "letterbox" in document["preprocess"]["settings"]
    (output,) = run_ort(model, [np.load(tmp_path / "x.npy")])[0]
    expected = suppressed(output[:, :4] * (SIDE if normalised else 1), output[:, 5:] * output[:, 4:5])
    np.testing.assert_allclose(rows(document), expected, atol=0.02)


def test_a_yolov8_head_is_recognised_and_decoded(predict, tmp_path):
    document = predict(yolov8())
    assert document["decode"]["settings"] == "yolov8" and document["warning"] is None
    (output,) = run_ort(yolov8(), [np.load(tmp_path / "x.npy")])[0]
    np.testing.assert_allclose(rows(document), suppressed(output[:4].T, output[4:].T), atol=0.02)


@pytest.mark.parametrize(("step", "collapsed"), [(2.5, True), (1 / 255, False)])
def test_collapsed_scores_are_reported(cli, tmp_path, step, collapsed):
    result = cli("run", save(yolov8(step=step), tmp_path / "m.onnx"), save_photo(tmp_path / "a.png"))
    assert ("scores have collapsed" in result.stderr) == collapsed


def test_a_yolo_shape_alone_is_no_evidence(cli, tmp_path):
    model = save(replaying(np.zeros((1, 252, 85), np.float32)), tmp_path / "yolov5n.onnx")
    result = cli("run", model, save_photo(tmp_path / "a.png"), status=2)
    assert all(preset in result.stderr for preset in ("imagenet", "yolox", "signed")) and not result.stdout
    assert run_json(cli, "run", model, tmp_path / "a.png", "--std", 255)["decode"]["settings"] == "tensors"


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_letterbox_is_undone(predict, dtype, transposed):
    values = np.zeros((1, 6, 8400), dtype)
    values[0, :, 77] = [320, 320, 100, 50, 0.125, 0.75]
    image = {"x": (np.float32, (1, 3, 640, 640))}
    model = replaying(values.transpose(0, 2, 1).copy() if transposed else values, image)
    document = predict(model, "--preprocess", "yolo", "--decode", "yolov8 units=pixels", size=(720, 1280))
    assert rows(document) == [[1, 0.75, 540, 310, 740, 410]]


def test_yolox_boxes_lie_on_their_grid(predict):
    values = np.zeros((1, 64 + 16 + 4, 7), np.float32)
    values[0, 64 + 6] = [0.5, 0.25, 0, np.log(0.5), 0.5, 0, 1]  # column 2 and row 1, at stride 16
    np.testing.assert_allclose(rows(predict(replaying(values), "--preprocess", "yolox")), [[1, 0.5, 32, 16, 48, 24]])


def test_ultralytics_metadata_gives_labels_and_finished_boxes(predict):
    values = np.float32([[[1, 2, 30, 40, 0.5, 1], [5, 5, 9, 9, 0.125, 0]]])
    names = "{0: 'a: {b}', 1: \"cat's toy\"}"
    document = predict(replaying(values), names=names, stride="32", task="detect", end2end="True")
    assert document["results"][0]["boxes"] == [{"class": 1, "label": "cat's toy", "score": 0.5, "box": [1, 2, 30, 40]}]


def test_no_detections(cli, tmp_path):
    result = cli("run", save(yolov5(), tmp_path / "m.onnx"), save_photo(tmp_path / "a.png"), "--score", 1)
    assert "nothing found" in result.stdout


def test_coco_names_are_assumed_for_80_classes_only(predict):
    document = predict(yolov5(80))
    assert "assumed" in document["labels"]["why"] and all(box["label"] for box in document["results"][0]["boxes"])
    assert {box["label"] for box in predict(yolov5(79))["results"][0]["boxes"]} == {None}


@pytest.mark.parametrize("softmax", [True, False])
def test_top_classes(predict, tmp_path, softmax):
    model = classifier(40, softmax)
    found = predict(model, "--top", 3)["results"][0]["classes"]
    (scores,) = run_ort(model, [np.load(tmp_path / "x.npy")])[0]
    assert [entry["class"] for entry in found] == list(np.argsort(-scores)[:3])
    np.testing.assert_allclose([entry["score"] for entry in found], np.sort(scores)[:-4:-1], rtol=1e-3)


def test_a_graph_that_scales_its_pixels_gets_them_raw(predict):
    model = make_model([make_node("Div", ["x", "full"], ["y"])], IMAGE, ["y"], {"full": np.float32(255)})
    assert "mean=0 std=1" in predict(model)["preprocess"]["settings"]


def test_recorded_choices_are_followed_and_flags_change_them(predict):
    text = "resize=crop crop=0.9 filter=antialias colour=bgr mean=1,2,3 std=58.395 size=99 multiple=3"
    recorded = {"lamina.preprocess": text, "lamina.decode": "tensors"}
    document = predict(yolov5(), **recorded)
    assert (document["preprocess"]["settings"], document["decode"]["settings"]) == (text, "tensors")
    assert predict(yolov5(), "--colour", "rgb", **recorded)["preprocess"]["settings"] == text.replace("bgr", "rgb")


NAMES = ["tench", "café", "stop sign"]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(NAMES).encode(),
        ("\r\n".join(NAMES) + "\r\n\r\n").encode("utf-8-sig"),
        ("\r".join(NAMES) + "\r").encode(),
        " \r\r\n".join(NAMES).encode(),
        "\r\n".join(NAMES).encode("utf-16"),
        "".join(f"{i}  {name}\n" for i, name in enumerate(NAMES)).encode(),
        "\n".join(["background", *NAMES]).encode(),
    ],
)
def test_label_files(predict, tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content)
    found = predict(classifier(3), "--labels", tmp_path / "labels.txt")["results"][0]["classes"]
    assert {entry["class"]: entry["label"] for entry in found} == dict(enumerate(NAMES))


def test_labels_that_do_not_fit_are_refused(cli, tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\n")
    model, photo = save(classifier(3), tmp_path / "m.onnx"), save_photo(tmp_path / "a.png")
    assert "2 names" in cli("run", model, photo, "--labels", tmp_path / "labels.txt", status=1).stderr


def test_labels_cannot_drive_the_terminal(cli, tmp_path):
    model = save(classifier(2), tmp_path / "m.onnx", labels="\x1b[2Jone\ntwo\x07")
    text = cli("run", model, save_photo(tmp_path / "a.png")).stdout
    assert "\\x1b[2Jone" in text and "\x1b" not in text and "\x07" not in text


def test_boxes_are_drawn_on_the_photo(cli, tmp_path):
    model = save(replaying(np.float32([[[8, 24, 56, 48, 0.9, 0]]])), tmp_path / "m.onnx")
    photo = save_photo(tmp_path / "a.png", 128, 128)
    text = cli("run", model, photo, "--preprocess", "unit", "--decode", "boxes", "-o", tmp_path / "out.png").stdout
    changed = (np.asarray(Image.open(tmp_path / "out.png")) != np.asarray(Image.open(photo))).any(2)
    assert changed[48, 16:112].all() and changed[95, 16:112].all() and changed[48:96, 111].all()
    assert changed[37:48, 16:40].all(), "the caption"
    assert not changed[49:95, 17:111].any() and not changed[96:].any() and "0.900" in text


def test_a_built_in_network_says_that_its_weights_are_random(cli, tmp_path):
    document = run_json(cli, "run", "zoo:ssd_mobilenet_v1", save_photo(tmp_path / "a.png"), "--score", 0)
    assert document["decode"]["settings"].startswith("ssd") and "random" in document["warning"] and rows(document)
