"""`lamina estimate` on the built-in targets, and the verbs that apply its fixes."""

import csv
import json

import numpy as np
import pytest
from estimates import nodes, rows, total
from npu_networks import LINEAR, Net, OnnxNet

from support import run_lamina
from support.tflite_builder import ModelBuilder, Tensor, constant, table

TARGETS = ["ethos-u55", "ethos-u65", "kl530", "kl720", "myriad2", "stm32mp257", "zhouyi-z1"]


@pytest.mark.parametrize("target", TARGETS)
def test_an_estimate_says_what_it_is_and_its_rows_add_up(estimate, target):
    report = estimate("zoo:ssd_mobilenet_v1_int8", target)
    assert report["source"] == "estimated"
    assert report["calibration"].startswith("uncalibrated") == (target == "zhouyi-z1")
    assert (report["error_percent"] is None) == (target == "zhouyi-z1")
    assert sum(row["time_us"] for row in report["layers"]) + report["remainder_us"] == pytest.approx(report["total_us"])
    assert all(row["time_us"] >= (row["floor_us"] or 0) * 0.999 for row in rows(report, "npu"))
    assert all(row["reason"] for row in report["layers"] if row["unit"] != "npu")


@pytest.mark.parametrize("target", TARGETS)
def test_every_node_is_in_some_row(cli, estimate, target):
    plan = json.loads(cli("inspect", "zoo:yolov5n", "--fuse", "none", "--format", "json").stdout)
    report = estimate("zoo:yolov5n", target)
    found = nodes(report, "npu") | nodes(report, "cpu") | nodes(report, "gpu")
    assert found == {name for layer in plan["layers"] for name in layer["origin"]}
    assert report["macs"] == plan["macs"]


@pytest.mark.parametrize("seed", range(4))
def test_larger_images_never_take_less_time(estimate, saved, seed):
    def times(side):
        net = OnnxNet(side)
        x, random = net.image, np.random.default_rng(seed)
        for kernel, stride, channels in random.integers([0, 1, 4], [3, 3, 70], (6, 3)).tolist():
            x = net.conv(x, channels, 2 * kernel + 1, stride)
            x = net.add(x, net.sigmoid(x)) if stride == 1 else x
        model = saved("net.onnx", net.finish(x))
        return np.array([estimate(model, target)["total_us"] for target in TARGETS])

    assert np.all(times(256) > times(128))


def test_a_long_chain_is_split_into_groups_of_bounded_size(estimate, saved):
    net = OnnxNet(4)
    x = net.conv(net.image, 8, activation=LINEAR)
    for _ in range(100):
        x = net.op("Add", [x, np.float32(1)])
    report = estimate(saved("chain.onnx", net.finish(x)), "kl720")
    assert [len(row["origin"]) for row in report["layers"]] == [24] + [1] * 77


def test_all_ranks_the_targets_with_the_bound_last(cli, estimate):
    ranking = cli("estimate", "zoo:mobilenet_v2_int8", "--target", "all", "--format", "csv").stdout
    ranked = list(csv.DictReader(ranking.splitlines()))
    assert sorted(row["Target"] for row in ranked) == TARGETS
    assert ranked[-1]["Target"] == "zhouyi-z1"
    times = [float(row["Estimate ms"]) for row in ranked[:-1]]
    assert times == sorted(times)
    assert estimate("zoo:mobilenet_v2_int8", "all")["total_us"] == pytest.approx(1e3 * times[0], abs=5)


def test_the_gate_names_the_first_fallback(cli):
    result = cli("estimate", "zoo:yolov5n", "--target", "kl720", "--require-npu", status=3)
    assert "36 layers are not on the NPU" in result.stderr
    assert "rank is 5; allowed: at most 4" in result.stderr
    assert "Findings" in result.stdout
    cli("estimate", "zoo:yolov5n", "--target", "myriad2", "--require-npu")


def test_wrong_usage(cli, tmp_path):
    assert "--target" in cli("estimate", "zoo:yolov5n", status=2).stderr
    assert "kl720" in cli("estimate", "zoo:yolov5n", "--target", "kl999", status=2).stderr
    cli("cut", "zoo:yolov5n", "--target", "kl720", "--outputs", "a", "-o", tmp_path / "a.onnx", status=2)
    own = tmp_path / "own.json"
    cli("targets", "kl720", "-o", own)
    assert "replace an input" in cli("estimate", "zoo:yolov5n", "--target", own, "-o", own, status=2).stderr


def test_the_cut_does_what_its_finding_promised(cli, estimate, tmp_path):
    report = estimate("zoo:yolov5n", "kl720")
    assert "lamina cut zoo:yolov5n --target kl720" in report["findings"][0]["text"]
    head, tail = tmp_path / "head.onnx", tmp_path / "head.tail.onnx"
    cli("cut", "zoo:yolov5n", "--target", "kl720", "-o", head)
    cli("estimate", head, "--target", "kl720", "--require-npu")
    host_only = tmp_path / "host.json"
    host_only.write_text(json.dumps({"based_on": "kl720", "operators": []}))
    parts = estimate(head, "kl720")["total_us"] + estimate(tail, host_only)["total_us"]
    assert parts == pytest.approx(report["total_us"] - report["findings"][0]["saves_us"])


def test_a_cut_keeps_the_outputs_that_need_no_tail(cli, saved, tmp_path):
    net = Net(8)
    features = net.conv(net.image, 16)
    model = saved("two.tflite", net.finish(net.softmax(net.conv(features, 16)), net.conv(features, 32)))
    cli("cut", model, "--target", "kl720", "-o", tmp_path / "head.tflite")
    image = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 3), dtype=np.int8)
    parts = run_lamina(tmp_path / "head.tail.tflite", run_lamina(tmp_path / "head.tflite", [image]))
    np.testing.assert_equal(parts, run_lamina(model, [image]))
    assert "no cut helps" in cli("cut", model, "--target", "ethos-u55", "-o", tmp_path / "x.tflite", status=1).stderr


def float_tflite():
    random, builder = np.random.default_rng(0), ModelBuilder()
    x = builder.input(Tensor(shape=(1, 32, 32, 8)))
    for name in "ab":
        weights = [constant(random.normal(0, 0.1, shape), np.float32) for shape in [(8, 3, 3, 8), 8]]
        options = table("Conv2DOptions", strideH=1, strideW=1)
        (x,) = builder.operator("CONV_2D", [x, *weights], [Tensor(shape=(1, 32, 32, 8), name=name)], options)
    return builder.finish([x])


@pytest.mark.parametrize(("target", "unit"), [("ethos-u55", "cpu"), ("stm32mp257", "gpu")])
def test_quantising_does_what_its_finding_promised(cli, estimate, saved, tmp_path, target, unit):
    model, quantised = saved("float.tflite", float_tflite()), tmp_path / "int8.tflite"
    report = estimate(model, target)
    assert nodes(report, unit) == {"a", "b"}
    assert f"--target {target}" in report["findings"][0]["text"]
    (tmp_path / "calib").mkdir()
    for seed in range(4):
        np.save(tmp_path / f"calib/{seed}.npy", np.random.default_rng(seed).random((1, 32, 32, 8), np.float32))
    result = cli("quantize", model, "--calib", tmp_path / "calib", "--target", target, "-o", quantised)
    assert "0 nodes on the CPU" in result.stderr
    cli("estimate", quantised, "--target", target, "--require-npu")
    promised = report["total_us"] - report["findings"][0]["saves_us"]
    assert estimate(quantised, target)["total_us"] == pytest.approx(promised, rel=0.05)
    cli("quantize", model, "--calib", tmp_path / "calib", "--target", target, "--io", "float", "-o", quantised)
    ports = estimate(quantised, target)
    assert [port["type"] for port in ports["inputs"] + ports["outputs"]] == ["float32"] * 2


def test_a_toolchain_that_quantises_takes_a_float_file_as_int8(cli, estimate):
    assert total(estimate("zoo:mobilenet_v2", "kl720"), "npu") == total(
        estimate("zoo:mobilenet_v2_int8", "kl720"), "npu"
    )
    assert "This float model, as int8" in cli("estimate", "zoo:mobilenet_v2", "--target", "kl720").stdout


def test_python(estimate):
    import lamina

    report = lamina.estimate("zoo:yolov5n", "kl720")
    assert report.to_dict() == estimate("zoo:yolov5n", "kl720")
    assert "Cut off the decode head" in repr(report)
    with pytest.raises(lamina.ArgumentError, match="unknown target"):
        lamina.estimate("zoo:yolov5n", "nothing")
