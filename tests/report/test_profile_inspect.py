import json
import os
import threading
import time

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from support import make_model


@pytest.fixture
def profile(cli, small_model):
    def run(*flags, **options):
        return json.loads(cli("profile", small_model, "--warmup", 1, "--format", "json", *flags, **options).stdout)

    return run


def test_rows_and_the_remainder_add_up(profile):
    report = profile("--runs", 9, "--threads", 1)
    layers, latency = report["layers"], report["latency"]
    assert sum(layer["time_us"] for layer in layers) + report["remainder_us"] == pytest.approx(report["total_us"])
    assert latency["min_us"] <= report["total_us"] == latency["median_us"] <= latency["p90_us"] <= latency["p99_us"]
    assert all(layer["min_us"] <= layer["time_us"] <= layer["max_us"] and layer["kernel"] for layer in layers)
    assert {node for layer in layers for node in layer["origin"]} == {"stem/Conv", "stem/Relu", "head/Conv", "pool"}
    facts = {"source": "measured", "kind": "float", "runs": 9, "threads": 1, "macs": 352256, "parameters": 352}
    assert {key: report[key] for key in facts} == facts
    assert all(report[key] > 0 for key in ("load_us", "first_run_us", "fps", "peak_memory_bytes", "cpu_load"))


def test_the_text_fits_120_columns(cli):
    text = cli("profile", "zoo:mobilenet_v2", "--runs", 1, "--warmup", 0).stdout
    assert max(map(len, text.splitlines())) <= 120
    assert all(word in text for word in ("Slowest", "Kernel", "Total", "By operator", "random"))


def test_a_free_dimension_can_be_set(profile):
    assert profile("--runs", 1, "--shape", "x=2x3x32x32")["macs"] == 2 * 352256


def test_processing_is_timed_once_it_is_known_how(profile, tmp_path):
    Image.new("RGB", (64, 48), "teal").save(tmp_path / "photo.png")
    assert profile("--runs", 1)["preprocess"]["mean_us"] is None
    report = profile(tmp_path / "photo.png", "--runs", 1, "--std", 255, "--mean", 0, "--decode", "classes")
    assert report["preprocess"]["mean_us"] > 0 and report["postprocess"]["mean_us"] > 0


def test_streams(profile):
    report = profile("--runs", 40, "--streams", 3)
    assert report["streams"] == 3 and report["min_fps"] <= report["fps"] <= report["max_fps"] and report["fps"] > 0


def with_sensors(folder, readings):
    for name, value in readings.items():
        (folder / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "class" / name).write_text(f"{value}\n")
    return {**os.environ, "LAMINA_SYSFS": str(folder)}


def test_sensors(profile, tmp_path):
    bare = profile("--runs", 1, env=with_sensors(tmp_path, {}))
    assert bare["temperature_c"] is bare["power_w"] is bare["energy_j"] is None
    readings = {
        "thermal/thermal_zone0/temp": 41000,
        "hwmon/hwmon1/temp2_input": 55500,
        "hwmon/hwmon0/power1_input": 4250000,
        "hwmon/hwmon0/power2_input": 1000000,
    }
    report = profile("--runs", 1, env=with_sensors(tmp_path, readings))
    assert (report["temperature_c"], report["power_w"]) == (55.5, 4.25) and report["energy_j"] > 0


def test_an_energy_counter_that_wraps(profile, tmp_path):
    zone = "powercap/intel-rapl:0"
    environment = with_sensors(tmp_path, {f"{zone}/name": "package-0", f"{zone}/max_energy_range_uj": 10_000_000})
    counter = tmp_path / "class" / zone / "energy_uj"
    os.mkfifo(counter)

    def first_reading():
        """The pipe gives the first reading, and a file that takes its place gives all later ones."""
        with counter.open("w") as pipe:
            counter.unlink()
            counter.write_text("3000000\n")
            pipe.write("9000000\n")

    threading.Thread(target=first_reading, daemon=True).start()
    assert profile("--runs", 2, "--enable_op_profiling=false", env=environment)["energy_j"] == pytest.approx(2)


def test_benchmark_models_flags(cli, show, small_model, tmp_path):
    flags = [f"--graph={small_model}", "--num_runs=7", "--num_threads=1", "--warmup_runs=1", "--use_gpu=false"]
    plain = cli("profile", *flags, "--report_peak_memory_footprint=true").stdout
    assert "count=7 " in plain and "Inference (avg)" in plain and "peak memory" in plain and "Run Order" not in plain
    flags += ["--enable_op_profiling=true", "--input_layer=x", "--input_layer_shape=2,3,32,32"]
    log = cli("profile", *flags, f"--profiling_output_csv_file={tmp_path}/ops.csv").stdout
    assert "node type, first, avg_ms" in (tmp_path / "ops.csv").read_text()
    assert len(show(tmp_path / "ops.csv")["layers"]) == len(show(log)["layers"]) > 0


def test_pacing_and_time_limits(profile):
    start = time.monotonic()
    assert profile("--num_runs=1000", "--run_delay=0.05", "--max_secs=0.1")["runs"] <= 2
    assert time.monotonic() - start >= 0.1


@pytest.mark.parametrize("flag", ["--use_gpu=true", "--external_delegate_path=vx.so", "--dry_run=1"])
def test_a_flag_that_cannot_apply_is_refused_by_name(cli, small_model, flag):
    assert f"{flag.split('=')[0]} does not apply" in cli("profile", f"--graph={small_model}", flag, status=2).stderr


def test_inspect(cli, small_model):
    report = json.loads(cli("inspect", small_model, "--format", "json").stdout)
    assert [(port["name"], port["type"], port["shape"]) for port in report["inputs"] + report["outputs"]] == [
        ("x", "float32", "1x3x32x32"),
        ("y", "float32", "1x16x1x1"),
    ]
    assert (report["macs"], report["total_us"]) == (352256, None) and report["arena_bytes"] > 0
    assert any({"stem/Conv", "stem/Relu"} <= set(layer["origin"]) for layer in report["layers"])
    assert "4: 2 Conv" in cli("inspect", small_model).stdout


@pytest.mark.parametrize("kind", ["hybrid", "int8"])
def test_inspect_tells_the_kind(cli, saved, kind):
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale"], ["rounded"]),
        helper.make_node("DequantizeLinear", ["stored", "scale"], ["w"]),
        helper.make_node("Conv", ["rounded" if kind == "int8" else "x", "w"], ["y"]),
    ]
    constants = {"scale": np.float32(0.1), "stored": np.ones((4, 3, 1, 1), np.int8)}
    model = make_model(nodes, {"x": (np.float32, [1, 3, 8, 8])}, ["y"], constants)
    assert json.loads(cli("inspect", saved(model.SerializeToString()), "--format", "json").stdout)["kind"] == kind


def test_inspect_describes_a_model_that_cannot_run(cli, saved):
    nodes = [
        helper.make_node("Relu", ["x"], ["a"], "fine"),
        helper.make_node("Warp", ["a"], ["b"], "first", domain="com.example"),
        helper.make_node("Weft", ["b"], ["y"], "second", domain="com.example"),
    ]
    path = saved(make_model(nodes, {"x": (np.float32, [1, 4])}, {"y": (np.float32, [1, 4])}).SerializeToString())
    result = cli("inspect", path, "--format", "json", status=1)
    assert [(layer["name"], bool(layer["reason"])) for layer in json.loads(result.stdout)["layers"]] == [
        ("fine", False),
        ("first", True),
        ("second", True),
    ]
    assert "Warp" in result.stderr and "Weft" in result.stderr
    assert not cli("profile", path, status=1).stdout


def test_collapsed_scores_are_a_finding(cli, saved):
    nodes = [
        helper.make_node("Sigmoid", ["logits"], ["scores"]),
        helper.make_node("Concat", ["boxes", "scores"], ["both"], axis=1),
        helper.make_node("QuantizeLinear", ["both", "scale"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale"], ["y"]),
    ]
    inputs = {"boxes": (np.float32, [1, 4, 9]), "logits": (np.float32, [1, 2, 9])}
    path = saved(make_model(nodes, inputs, ["y"], {"scale": np.float32(2.5)}).SerializeToString())
    (finding,) = json.loads(cli("inspect", path, "--format", "json").stdout)["findings"]
    assert finding["kind"] == "collapsed_scores" and finding["saves_us"] is None


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("yolov5s_focus_320_hybrid.tflite", "hybrid"),
        ("yolo11n_320_dynquant.onnx", "hybrid"),
        ("mlperf_vww_96_int8.tflite", "int8"),
        ("shufflenet-v2-12-int8.onnx", "int8"),
        ("yolov5n_fp16.tflite", "float"),
    ],
)
def test_the_kind_of_real_models(cli, corpus, name, kind):
    assert json.loads(cli("inspect", corpus / "models" / name, "--format", "json").stdout)["kind"] == kind
