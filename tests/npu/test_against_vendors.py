"""The built-in targets against their vendors' reports and tools."""

import json
import re

import calibrate
import npu_networks as networks
import numpy as np
import pytest
from estimates import nodes, rows, total
from vela_runs import ACCELERATORS, compile_model

from support.tflite_builder import table

LEFT_OUT_MODELS = [
    "mlperf_vww_96_int8",
    "mobilenet_v3_small_224_uint8",
    "movenet_lightning_ptq",
    "ssd_mobilenet_v1_coco_quant_metadata",
    "tf2_mobilenet_v2_1.0_224_ptq",
    "yolov8n_full_int8",
]
LEFT_OUT_SEEDS = range(100, 112)


@pytest.fixture
def shown(cli, corpus):
    return lambda name: json.loads(cli("show", corpus / "reports" / name, "--format", "json").stdout)


def test_kl720_on_yolov5n(cli, corpus, estimate, shown, tmp_path):
    model = corpus / "models/yolov5n_leaky.onnx"
    ours, theirs = estimate(model, "kl720"), shown("kneron_kl720_yolov5n.txt")
    assert len(nodes(ours, "cpu")) == 36
    assert nodes(ours, "cpu") == {re.sub(r"_output_\d$", "", name) for name in nodes(theirs, "cpu")}

    def groups(report):
        return {tuple(row["origin"]) for row in rows(report, "npu") if row["op"].startswith("Conv")}

    assert groups(ours) == groups(theirs)
    assert total(ours, "npu") == pytest.approx(41730, rel=0.05)
    assert ours["findings"][0]["text"].startswith("Cut off the decode head")
    cli("cut", model, "--target", "kl720", "-o", tmp_path / "head.onnx")
    assert total(estimate(tmp_path / "head.onnx", "kl720"), "npu") == pytest.approx(12000, rel=0.05)


def test_kl720_on_the_published_totals(cli, estimate, saved):
    assert total(estimate("zoo:mobilenet_v2", "kl720"), "npu") == pytest.approx(1463, rel=0.15)
    resnet = saved("resnet50.onnx", networks.resnet50(networks.OnnxNet(224)))
    assert total(estimate(resnet, "kl720"), "npu") == pytest.approx(18210, rel=0.15)
    assert json.loads(cli("targets", "kl720").stdout)["calibration"]["convolutions"]["left_out"] < 10


def test_stm32mp257_on_a_hybrid_file(corpus, estimate):
    report = estimate(corpus / "models/yolov5s_focus_320_hybrid.tflite", "stm32mp257")
    assert [(row["op"], row["reason"][:19]) for row in rows(report, "cpu")] == [("Conv", "precision is hybrid")] * 62
    assert report["total_us"] == pytest.approx(1319e3, rel=0.1)
    assert "lamina quantize" in report["findings"][0]["text"]


def test_zhouyi_counts(corpus, estimate, shown):
    ours = estimate(corpus / "models/mobilenet_v2_1.0_224_quant.tflite", "zhouyi-z1")
    theirs = [row for row in shown("zhouyi_z1_mobilenet_v2.json")["layers"] if row["ops"]]
    assert [(row["ops"], "+" in row["op"]) for row in ours["layers"]] == [
        (row["ops"], "+" in row["op"]) for row in theirs
    ]
    assert (len(ours["layers"]), ours["ops"]) == (55, 615_198_122)


def test_zhouyi_counts_on_resnet50(estimate, saved, shown):
    ours = estimate(saved("resnet50.onnx", networks.resnet50(networks.OnnxNet(224))), "zhouyi-z1")
    theirs = [row["ops"] for row in shown("zhouyi_z1_resnet50.json")["layers"] if row["ops"]]
    assert sorted(row["ops"] for row in ours["layers"]) == sorted(theirs[:-1])  # ours has no softmax


def test_myriad2_on_ssd(estimate):
    report = estimate("zoo:ssd_mobilenet_v1", "myriad2")
    assert report["total_us"] == pytest.approx(91327, rel=0.1)
    for op, count, us in [("Bias", 47, 10650), ("Clip", 35, 10120)]:
        stages = [row["time_us"] for row in report["layers"] if row["op"] == op]
        assert (len(stages), sum(stages)) == (count, pytest.approx(us, rel=0.2))
    assert report["findings"][0]["kind"] == "unfused"


def test_ethos_refuses_what_vela_refuses(estimate, saved, tmp_path):
    net = networks.Net(12, 8)
    x = net.conv(net.image, 8)

    def arg_max(y, axis):
        shape = np.delete(net.shape(y), axis).tolist()
        options = table("ArgMaxOptions", outputType=2)
        return net.op("ARG_MAX", [y, np.int32(axis)], shape, options, dtype=np.int32, scale=None)

    outputs = [net.enlarge(x, factor) for factor in (2, 3, 16)]
    outputs += [net.depthwise(x, 7, stride) for stride in (3, 4)]
    outputs += [net.pool(x, kernel, 1, "AVERAGE_POOL_2D") for kernel in (8, 9)]
    outputs += [net.conv(x, 8, 7, 4), net.pool(x, 7, 4), net.op("DIV", [x, x], None, table("DivOptions"))]
    outputs += [arg_max(x, 3), arg_max(x, 1), arg_max(net.conv(x, 128), 3)]
    model = saved("edges.tflite", net.finish(*outputs))
    refused = compile_model(model, "ethos-u55", tmp_path).on_cpu
    assert len(refused) >= 6
    assert nodes(estimate(model, "ethos-u55"), "cpu") == refused


def check_ethos(estimate, models, target, folder):
    errors = []
    for model in models:
        ours, theirs = estimate(model, target), compile_model(model, target, folder)
        assert nodes(ours, "cpu") == theirs.on_cpu, model.name
        errors.append(total(ours, "npu", "cycles") / theirs.cycles - 1)
    print(target, np.round(100 * np.array(errors), 1), "median", np.median(np.abs(errors)))
    assert np.mean(np.abs(errors) <= 0.15) >= 0.8, errors


@pytest.mark.full
@pytest.mark.parametrize("target", ACCELERATORS)
def test_ethos_on_seeded_networks_left_out_of_the_fit(estimate, saved, tmp_path, target):
    models = [saved(f"{seed}.tflite", networks.seeded(seed)) for seed in LEFT_OUT_SEEDS]
    check_ethos(estimate, models, target, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("target", ACCELERATORS)
def test_ethos_on_public_models_left_out_of_the_fit(corpus, estimate, tmp_path, target):
    check_ethos(estimate, [corpus / "models" / f"{name}.tflite" for name in LEFT_OUT_MODELS], target, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("target", calibrate.SOURCES)
def test_a_built_in_file_is_what_the_fit_gives(corpus, target):
    def numbers(text):
        return [float(number) for number in re.findall(r'"(?:fitted|in_sample|left_out)": ([\d.e+-]+)', text)]

    stored = (calibrate.FOLDER / f"{target}.json").read_text()
    assert numbers(calibrate.fit(target).decode()) == pytest.approx(numbers(stored), rel=0.02, abs=0.02)
