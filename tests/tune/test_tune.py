import json
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support import make_model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    shapes = {"a": (32, 16, 3, 3), "b": (64, 32, 1, 1), "c": (64, 1, 3, 3), "d": (16, 64, 1, 1)}
    weights = {name: np.random.default_rng(0).standard_normal(shapes[name]).astype(np.float32) for name in shapes}
    nodes = [
        helper.make_node("Conv", [x, name], [y], group=64 if name == "c" else 1, name=name)
        for x, name, y in zip("xpqr", shapes, "pqry", strict=True)
    ]
    path = tmp_path / "block.onnx"
    path.write_bytes(make_model(nodes, {"x": (np.float32, [1, 16, 24, 24])}, ["y"], weights).SerializeToString())
    return path


def report(cli, *arguments):
    return json.loads(cli(*arguments, "--threads", 1, "--format", "json").stdout)


def kernels(result):
    return [(layer["origin"], layer["kernel"]) for layer in result["layers"]]


def test_later_sessions_take_the_tuned_plan(cli, model, cache):
    before = report(cli, "inspect", model)
    assert not cache.exists()
    tuned = report(cli, "tune", model, "--budget", 1)
    assert min(tuned["untuned_us"], tuned["total_us"], tuned["tuning_us"]) > 0
    assert all(layer["time_us"] > 0 and layer["tuning_us"] >= 0 for layer in tuned["layers"])
    assert sum(layer["tuning_us"] for layer in tuned["layers"]) <= tuned["tuning_us"]
    assert tuned["layers"][0]["untuned_us"] > 0
    assert kernels(report(cli, "inspect", model)) == kernels(tuned)
    assert kernels(report(cli, "inspect", model, "--untuned")) == kernels(before)

    (file,) = (cache / "lamina" / "tuning").iterdir()
    assert str(file) in json.dumps(tuned)
    file.write_bytes(b"\xff" * 24)
    assert kernels(report(cli, "inspect", model)) == kernels(before)
    report(cli, "tune", model, "--budget", 0.01)
    assert file.read_bytes() != b"\xff" * 24


@pytest.mark.usefixtures("cache")
def test_a_budget_too_small_for_a_search_says_so(cli, model):
    text = cli("tune", model, "--budget", 0.001).stdout
    assert "0 tried, 0 kept; a larger --budget" in text
    assert all(title in text for title in ["Untuned", "Time", "Tuning"])
    cli("tune", model, "--budget", 0, status=2)


def test_a_cache_that_cannot_be_written_is_named(cli, model, cache):
    cache.write_text("in the way")
    assert str(cache) in cli("tune", model, status=1).stderr
    cli("inspect", model)


def test_the_cache_defaults_to_the_home_folder(cli, model, tmp_path):
    cli("tune", model, "--budget", 0.01, env={"HOME": str(tmp_path), "XDG_CACHE_HOME": "relative"}, cwd=tmp_path)
    assert [path.parent.relative_to(tmp_path) for path in tmp_path.rglob("tuning/*")] == [Path(".cache/lamina/tuning")]
    assert "XDG_CACHE_HOME" in cli("tune", model, env={}, status=1).stderr


@pytest.mark.usefixtures("cache")
def test_a_model_whose_last_shapes_depend_on_data(cli):
    assert report(cli, "tune", "zoo:ssd_mobilenet_v1", "--budget", 0.1)["untuned_us"] > 0


def test_every_measured_row_has_a_floor(cli, model):
    layers = report(cli, "profile", model, "--runs", 1, "--warmup", 0)["layers"]
    assert all(layer["floor_us"] > 0 for layer in layers)
