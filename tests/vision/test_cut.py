"""`lamina cut`: the head and the tail together are the model, in Lamina and in the format's own engine."""

import numpy as np
import onnx
import pytest

from support import assert_close, litert_interpreter, ort_session, run_interpreter, run_ort
from support.vision import classifier, run_json, save, save_photo, yolov5, yolov8


def run_in_turn(parts, feed):
    for part in parts:
        onnx.checker.check_model(part, full_check=True)
        session = ort_session(part)
        outputs = session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})
        feed = feed | dict(zip((port.name for port in session.get_outputs()), outputs, strict=True))
    return outputs


@pytest.mark.parametrize(
    ("model", "names", "boundary"),
    [
        (yolov5(), "stem", ["map"]),
        (yolov5(), "centre, size", ["centre", "size", "scores"]),
        (yolov8(step=0.01), "stored", ["stored"]),
        (classifier(), "second", ["c2"]),
    ],
    ids=["node", "partial", "quantised", "free batch"],
)
def test_onnx(cli, tmp_path, model, names, boundary):
    whole, photo = save(model, tmp_path / "m.onnx"), save_photo(tmp_path / "a.png")
    head, tail = tmp_path / "head.onnx", tmp_path / "head.tail.onnx"
    cli("cut", whole, "--outputs", names, "-o", head)
    assert [port.name for port in onnx.load(head).graph.output] == boundary
    assert len(onnx.load(head).graph.node) + len(onnx.load(tail).graph.node) == len(model.graph.node)
    exact = ("--fuse", "none", "--precision", "strict")
    expected = run_json(cli, "run", whole, photo, "--save-inputs", tmp_path, *exact)
    assert run_json(cli, "run", head, photo, "--then", tail, *exact)["results"] == expected["results"]
    assert run_json(cli, "run", head, photo)["decode"]["settings"] == "tensors"
    feed = {"x": np.load(tmp_path / "x.npy")}
    assert_close(run_in_turn([head, tail], feed), run_ort(whole, feed), 0)


def test_an_output_that_the_head_computes_passes_through_the_tail(cli, tmp_path):
    model = classifier()
    model.graph.output.append(next(value for value in model.graph.value_info if value.name == "r1"))
    whole, head, tail = save(model, tmp_path / "m.onnx"), tmp_path / "h.onnx", tmp_path / "t.onnx"
    cli("cut", whole, "--outputs", "c3", "-o", head, "--tail", tail)
    feed = {"x": np.random.default_rng(0).integers(0, 256, (2, 3, 64, 64), np.uint8)}
    assert_close(run_in_turn([head, tail], feed), run_ort(whole, feed), 0)
    folder = save_photo(tmp_path / "set/a.png").parent
    outputs = run_json(cli, "eval", head, "--then", tail, "--data", folder, "--against", whole)["agreement"]["outputs"]
    assert [output["error"] < 1e-4 for output in outputs] == [True, True]


def test_the_parts_record_what_the_user_said(cli, tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\nc\n")
    flags = ["--preprocess", "signed", "--labels", tmp_path / "labels.txt"]
    cli("cut", save(yolov5(), tmp_path / "m.onnx"), "--outputs", "map", "-o", tmp_path / "h.onnx", *flags)
    document = run_json(
        cli, "run", tmp_path / "h.onnx", save_photo(tmp_path / "a.png"), "--then", tmp_path / "h.tail.onnx"
    )
    assert "mean=127.5" in document["preprocess"]["settings"] and document["labels"]["count"] == 3


@pytest.mark.parametrize(
    ("names", "output", "cause"),
    [
        ("nowhere", "h.onnx", "'nowhere'"),
        ("x", "h.onnx", "an input"),
        ("w", "h.onnx", "a constant"),
        ("y", "h.onnx", "nothing is left"),
        ("map", "m.onnx", "replace an input"),
        ("map", "h.tflite", "format"),
    ],
)
def test_a_cut_that_cannot_be_made_writes_nothing(cli, tmp_path, names, output, cause):
    model = save(yolov5(), tmp_path / "m.onnx")
    assert cause in cli("cut", model, "--outputs", names, "-o", tmp_path / output, status=2).stderr
    assert list(tmp_path.iterdir()) == [model]


def test_a_tail_that_cannot_be_written_leaves_no_head(cli, tmp_path):
    model = save(yolov5(), tmp_path / "m.onnx")
    cli("cut", model, "--outputs", "map", "-o", tmp_path / "h.onnx", "--tail", "/dev/full", status=1)
    assert list(tmp_path.iterdir()) == [model]


def test_the_wrong_tail(cli, tmp_path):
    cli("cut", save(yolov5(), tmp_path / "m.onnx"), "--outputs", "map", "-o", tmp_path / "h.onnx")
    other, photo = save(classifier(), tmp_path / "c.onnx"), save_photo(tmp_path / "a.png")
    assert "needs 'map'" in cli("run", other, photo, "--then", tmp_path / "h.tail.onnx", status=1).stderr


@pytest.mark.parametrize("name", ["ssd_mobilenet_v1_coco_quant_metadata", "tf2_mobilenet_v2_1.0_224_ptq"])
def test_tflite(cli, corpus, tmp_path, name):
    whole, photo = corpus / f"models/{name}.tflite", corpus / "images/coco/test/images/000000000285.jpg"
    head, tail = tmp_path / "h.tflite", tmp_path / "h.tail.tflite"
    original = litert_interpreter(whole)
    middle = original._get_ops_details()[29]["outputs"][0]
    cli("cut", whole, "--outputs", original._get_tensor_details(middle, 0)["name"], "-o", head)
    expected = run_json(cli, "run", whole, photo, "--save-inputs", tmp_path / "in")
    assert run_json(cli, "run", head, photo, "--then", tail)["results"] == expected["results"]
    feed = [np.load(path) for path in (tmp_path / "in").iterdir()]
    crossing = run_interpreter(litert_interpreter(head), feed)
    assert_close(run_interpreter(litert_interpreter(tail), crossing), run_interpreter(original, feed), 0)
