"""Reports from Python."""

import numpy as np
import pytest

import lamina
from support import single_node
from support.vision import save, save_photo, yolov5


def test_a_profile_converts_prints_and_reads_back(tmp_path, monkeypatch):
    report = lamina.profile("zoo:mobilenet_v2", threads=1, runs=2, fuse="ops", warmup=None)
    content = report.to_dict()
    assert content["source"] == "measured"
    assert sum("Conv" in layer["op"] for layer in content["layers"]) >= 52
    assert content["layers"][0]["op"] in str(report)
    assert content["layers"][0]["op"] in report._repr_html_()
    monkeypatch.chdir(tmp_path)
    report.save("-saved.json")
    assert lamina.show("-saved.json").to_dict()["layers"] == content["layers"]


def test_a_comparison_of_a_report_with_a_file(tmp_path):
    plan = lamina.inspect("zoo:mobilenet_v2")
    plan.save(tmp_path / "plan.csv")
    comparison = lamina.compare(plan, tmp_path / "plan.csv")
    assert comparison.to_dict()["groups"] and not comparison.to_dict()["unmatched"]
    assert comparison.render("json") == lamina.compare(plan, tmp_path / "plan.csv").render("json")
    assert "Matched" in str(comparison) and "srcdoc" in comparison._repr_html_()


def test_shapes_are_python_values_and_notes_are_warnings(tmp_path):
    path = tmp_path / "free.onnx"
    path.write_bytes(single_node("Relu", {"x": (np.float32, ["n", 3])}).SerializeToString())
    for shape in [(5, 3), {"x": [5, 3]}, "x=5x3"]:
        assert lamina.inspect(path, shape=shape).to_dict()["inputs"][0]["shape"] == "5x3"
    with pytest.warns(UserWarning, match="--shape"):
        lamina.inspect(path)


def test_quantising_and_evaluating(tmp_path):
    model, photos = save(yolov5(), tmp_path / "<b>.onnx"), tmp_path / "photos"
    for seed in range(4):
        save_photo(photos / f"{seed}.png", seed=seed)
    summary = lamina.quantize(model, photos, tmp_path / "int8.onnx", threads=1)
    assert summary.to_dict()["output"] == str(tmp_path / "int8.onnx") and "agreement" in str(summary)
    assert "&lt;b&gt;.onnx" in summary._repr_html_() and "<b>" not in summary._repr_html_()
    agreement = lamina.evaluate(tmp_path / "int8.onnx", photos, against=model).to_dict()["agreement"]
    assert 0 < agreement["outputs"][0]["error"] < 0.1


def test_running_and_cutting(tmp_path):
    model, photos = save(yolov5(), tmp_path / "m.onnx"), save_photo(tmp_path / "photos/a.png").parent
    whole = lamina.run(model, photos, fuse="none").to_dict()["results"]
    parts = lamina.cut(model, tmp_path / "head.onnx", outputs="stem").to_dict()
    assert parts["boundary"] == [{"name": "map", "type": "float32", "shape": "1x8x8x8", "added": False}]
    (photos / "b.png").write_text("damaged")
    with pytest.warns(UserWarning, match="skipped") as caught:
        halves = lamina.run(parts["head"], photos, then=parts["tail"], fuse="none").to_dict()
    assert whole[0]["boxes"] and (halves["results"], halves["skipped"]) == (whole, [str(photos / "b.png")])
    assert caught[0].filename == __file__
    with pytest.raises(lamina.Error, match="not a JPEG"):
        lamina.run(model, photos / "b.png")


def test_all_targets_print_as_a_ranking():
    rows = str(lamina.estimate("zoo:mobilenet_v2", "all")).splitlines()
    assert len(rows) < 20 and {"kl720", "ethos-u55"} <= {row.split()[0] for row in rows if row}


def test_failures_carry_the_command_message():
    with pytest.raises(lamina.ArgumentError, match="--laps"):
        lamina.profile("zoo:mobilenet_v2", laps=3)
    with pytest.raises(lamina.ArgumentError, match="save"):
        lamina.profile("zoo:mobilenet_v2", output="report.html")
    with pytest.raises(lamina.Error, match=r"absent\.txt"):
        lamina.show("absent.txt")
