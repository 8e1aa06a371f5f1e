"""`lamina eval`, against pycocotools and against counting by hand."""

import json
import resource

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support import make_model
from support.vision import classifier, replaying, run_json, save, save_photo, yolov5


def coco_precision(truth, detections):
    labelled = COCO()
    labelled.dataset = truth
    labelled.createIndex()
    evaluation = COCOeval(labelled, labelled.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"map50_95": evaluation.stats[0], "map50": evaluation.stats[1]}


def detections_of(cli, model, folder):
    """The photos and their boxes in COCO's form, at eval's thresholds. A category's id is 10 more than its class."""
    results = run_json(cli, "run", model, folder, "--score", 0.001, "--iou", 0.6)["results"]
    images = [{"id": i, "file_name": r["input"].rsplit("/")[-1]} | r for i, r in enumerate(results)]
    boxes = [
        {"image_id": image["id"], "category_id": b["class"] + 10, "score": b["score"], "bbox": [x, y, u - x, v - y]}
        for image in images
        for b in image.pop("boxes")
        for x, y, u, v in [b["box"]]
    ]
    return images, boxes


def truth_of(images, objects, classes):
    annotations = [{"id": i + 1, "area": 1, "iscrowd": 0} | entry for i, entry in enumerate(objects)]
    categories = [{"id": c + 10, "name": f"kind {c}"} for c in reversed(range(classes))]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


@pytest.fixture
def scene(cli, tmp_path):
    """A detector, photos, what it finds in them, and labels that lie near some of that."""
    model = save(yolov5(), tmp_path / "m.onnx")
    for seed in range(8):
        save_photo(tmp_path / "set/images" / f"{seed}.png", 60 + 10 * seed, 90, seed)
    images, boxes = detections_of(cli, model, tmp_path / "set")
    random = np.random.default_rng(0)
    objects = [
        {
            "image_id": box["image_id"],
            "category_id": box["category_id"],
            "bbox": list(box["bbox"] + random.random(4) * 3),
        }
        for box in boxes
        if random.random() < box["score"] and box["image_id"] != 3
    ]
    return model, tmp_path / "set", images, boxes, objects


def test_map_from_coco_json_with_crowds(cli, scene):
    model, folder, images, boxes, objects = scene
    truth = truth_of(images, [entry | {"iscrowd": int(i % 7 == 0)} for i, entry in enumerate(objects)], 3)
    (folder / "instances.json").write_text(json.dumps(truth), "utf-8-sig")
    expected = coco_precision(truth, boxes)
    assert 0.1 < expected["map50_95"] < expected["map50"] < 0.99
    assert run_json(cli, "eval", model, "--data", folder)["accuracy"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("labels", ["", "background\ncat\ndog"])
def test_map_from_yolo_labels(cli, scene, labels):
    model, folder, images, boxes, objects = scene
    save(yolov5(), model, labels=labels)
    (folder / "labels").mkdir()
    for entry in objects:
        image, (x, y, width, height) = images[entry["image_id"]], entry["bbox"]
        shares = np.divide([x + width / 2, y + height / 2, width, height], [image["width"], image["height"]] * 2)
        with (folder / "labels" / f"{image['id']}.txt").open("a", newline="\r\n") as file:
            print(entry["category_id"] - 10, *shares, file=file)
    expected = coco_precision(truth_of(images, objects, 3), boxes)
    for data in (folder, folder / "images"):
        assert run_json(cli, "eval", model, "--data", data)["accuracy"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("7 .5 .5 .1 .1", "class 7"), ("0 50 50 10 10", "share"), ("0 .5 .5 .1", "a box has 4"), ("0 0,5 0,5", "0,5")],
)
def test_a_bad_yolo_label_names_its_line(cli, tmp_path, line, cause):
    save_photo(tmp_path / "set/a.png").with_suffix(".txt").write_text(f"0 .5 .5 .1 .1\n{line}\n")
    message = cli("eval", save(yolov5(), tmp_path / "m.onnx"), "--data", tmp_path / "set", status=1).stderr
    assert "a.txt, line 2" in message and cause in message


RANKED = np.float32([[7, 6, 5, 4, 3, 2, 1]])
CLASSES = {"lamina.preprocess": "unit", "lamina.decode": "classes"}


@pytest.mark.parametrize(
    "names",
    [
        ["0_a", "0000_b", "4-c", "5_d"],
        ["0/a", "0/b", "4/1_c", "5/d"],
        ["Great_Tit/a", "parus/b", "e/c", "f/d"],
    ],
)
def test_top_1_and_top_5(cli, tmp_path, names):
    model = save(replaying(RANKED), tmp_path / "m.onnx", labels="great tit, Parus\nb\nc\nd\ne\nf\ng", **CLASSES)
    for name in names:
        save_photo(tmp_path / "set" / f"{name}.png")
    assert run_json(cli, "eval", model, "--data", tmp_path / "set")["accuracy"] == {"top1": 0.5, "top5": 0.75}
    assert "top-5       75.00%" in cli("eval", model, "--data", tmp_path / "set").stdout


def test_class_folders_in_order_and_folders_that_name_no_class(cli, tmp_path):
    model = save(replaying(RANKED[:, :2]), tmp_path / "m.onnx", **CLASSES)
    for name in ("cat/a", "dog/a", "dog/b", "dog/c"):
        save_photo(tmp_path / "set" / f"{name}.png")
    assert run_json(cli, "eval", model, "--data", tmp_path / "set")["accuracy"]["top1"] == 0.25
    save_photo(tmp_path / "set/eel/a.png")
    assert "folder 'cat'" in cli("eval", model, "--data", tmp_path / "set", status=1).stderr


def test_a_background_class_is_allowed_for(cli, tmp_path):
    model = save(replaying(np.eye(1, 1001, 8, np.float32)), tmp_path / "m.onnx", **CLASSES)
    save_photo(tmp_path / "set/0007_cock.png")
    assert run_json(cli, "eval", model, "--data", tmp_path / "set")["accuracy"]["top1"] == 1


def test_against_names_the_first_layer_that_parts(cli, tmp_path):
    model, nudged = save(classifier(), tmp_path / "a.onnx"), save(classifier(nudge=1), tmp_path / "b.onnx")
    for seed in range(8):
        save_photo(tmp_path / "set" / f"photo{seed}.png", seed=seed)
    same = run_json(cli, "eval", model, "--data", tmp_path / "set", "--against", model)["agreement"]
    assert (same["top1"], same["parts_at"], same["outputs"]) == (1, None, [{"name": "y", "error": 0}])
    other = run_json(cli, "eval", nudged, "--data", tmp_path / "set", "--against", model)["agreement"]
    best = [
        [r["classes"][0]["class"] for r in run_json(cli, "run", m, tmp_path / "set")["results"]]
        for m in (model, nudged)
    ]
    assert other["parts_at"]["name"] == "second" and other["top1"] == np.mean(np.equal(*best)) < 1
    assert "parts at    second (Conv)" in cli("eval", nudged, "--data", tmp_path / "set", "--against", model).stdout


def test_a_difference_that_a_later_layer_undoes_is_said_to_be(cli, tmp_path):
    rescaled = classifier()
    for weights in rescaled.graph.initializer:
        scaled = numpy_helper.to_array(weights) * np.float32({"w2": 4, "w3": 0.25}.get(weights.name, 1))
        weights.CopyFrom(numpy_helper.from_array(scaled, weights.name))
    flags = ["--data", save_photo(tmp_path / "set/a.png").parent, "--against", save(classifier(), tmp_path / "a.onnx")]
    assert "rescales channels" in cli("eval", save(rescaled, tmp_path / "b.onnx"), *flags).stdout
    assert "rescales channels" not in cli("eval", save(classifier(nudge=1), tmp_path / "c.onnx"), *flags).stdout


def test_layers_that_do_not_fit_in_memory_are_left_out(cli, tmp_path):
    chain = [make_node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in range(100)]  # of 3 MB each
    model = save(make_model(chain, {"t0": (np.float32, (1, 3, 512, 512))}, ["t100"]), tmp_path / "m.onnx", **CLASSES)
    flags = ["--data", save_photo(tmp_path / "set/a.png").parent, "--against", model, "--threads", 1]
    result = cli("eval", model, *flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (200 << 20,) * 2))
    assert "layers are not compared" in result.stderr and "on 100.00% of the photos" in result.stdout


def test_boxes_agree_by_class_and_overlap(cli, tmp_path):
    ours = [[0, 0, 10, 10, 0.9, 0], [0, 0, 10, 11, 0.8, 0], [20, 20, 30, 30, 0.9, 1], [40, 40, 50, 50, 0.2, 0]]
    theirs = [[0, 0, 10, 12, 0.3, 0], [20, 20, 30, 30, 0.9, 2], [40, 40, 50, 50, 0.9, 0], [20, 25, 30, 35, 0.9, 1]]
    recorded = {"lamina.preprocess": "unit", "lamina.decode": "boxes"}
    a = save(replaying(np.float32([ours])), tmp_path / "a.onnx", **recorded)
    b = save(replaying(np.float32([theirs])), tmp_path / "b.onnx")
    agreement = run_json(cli, "eval", a, "--data", save_photo(tmp_path / "set/a.png").parent, "--against", b)[
        "agreement"
    ]
    assert agreement["f1"] == pytest.approx(2 * 1 / (3 + 4))


@pytest.mark.full
def test_map_of_a_real_detector(cli, corpus):
    model, folder = corpus / "models/yolov5n_int8.tflite", corpus / "images/coco/test"
    images, boxes = detections_of(cli, model, folder)
    objects = []
    for image in images:
        labels = (folder / "labels" / image["file_name"]).with_suffix(".txt")
        for line in labels.read_text().splitlines() if labels.exists() else []:
            kind, x, y, width, height = np.float64(line.split()) * [1, *[image["width"], image["height"]] * 2]
            bbox = [x - width / 2, y - height / 2, width, height]
            objects.append({"image_id": image["id"], "category_id": int(kind) + 10, "bbox": bbox})
    expected = coco_precision(truth_of(images, objects, 80), boxes)
    assert run_json(cli, "eval", model, "--data", folder)["accuracy"] == pytest.approx(expected, abs=1e-4)
