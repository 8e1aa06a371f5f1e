import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from report_samples import OWN, PERFCHECK, PYVLOVA, SAMPLES, TRTEXEC, VELA, own, rows_of


def prefixed(prefix):
    return lambda text: "".join(f"{prefix}{line}\n" for line in text.splitlines())


PASTINGS = {
    "quoted": prefixed("> "),
    "from CI": prefixed("2025-01-02T03:04:05.1234567Z "),
    "logcat": prefixed("01-02 03:04:05.678  1234  1234 I tflite  : "),
    "brief logcat": prefixed("I/tflite  ( 1234): "),
    "TensorFlow's log": prefixed("2018-01-02 03:04:05.678901: I tensorflow/util/stats.cc:85] "),
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "coloured": lambda text: "".join(f"\033[1;32m{line}\033[0m\n" for line in text.splitlines()),
    "in a message": lambda text: (
        f"Hi all, Time (ms) is 3 or so in [my] log {{1}}:\n```\n{text}\n```\nAny ideas? Thanks\n"
    ),
    "one line": lambda text: text.replace("\n", " "),
    "spaces for tabs": lambda text: text.replace("\t", "    "),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_layout_survives_pasting(show, name):
    sample = SAMPLES[name]
    for how, paste in PASTINGS.items():
        if (how == "one line" and sample.needs_lines) or (how == "spaces for tabs" and name.endswith("_csv")):
            continue
        report = show(paste(sample.text))
        assert (how, report["total_us"], rows_of(report)) == (how, sample.total_us, sample.layers)
        assert report["source"] == "imported"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("Dear diary,\n", "not a report"),
        (PERFCHECK.encode("utf-16"), "UTF-16"),
        (SAMPLES["zhouyi"].text[:-30], "cut short"),
        (SAMPLES["onnxruntime"].text[:-30], "cut short"),
        (PYVLOVA.replace("| 12 |", "| 12,5 |"), "line 9: '12,5'"),
        (PERFCHECK.replace("Permute          0.5", "Permute"), "does not end with a time"),
        (VELA.replace("5000", "5.004"), "not a whole number"),
        (VELA.replace(",", ";").replace("5000", "5.000"), "'5.000' may group thousands"),
        (SAMPLES["zhouyi"].text.rstrip()[:-1] + ",}", "JSON is damaged"),
        ("Execution results\nread model time (ms);36.62\n", "-report_type detailed_counters"),
        (own([], schema=2), "schema"),
        (own([("a", "Conv", 1, {"unit": "tpu"})]), "'tpu' is not a known unit"),
        (own([], findings=[{"kind": "layout", "layers": [3]}]), "a layer that is not there"),
        ("<html>" + "<div>" * 1000, "nest deeper"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_anything_else_gets_its_cause(cli, saved, content, cause):
    path = saved(content)
    result = cli("show", path, status=1)
    assert str(path) in result.stderr and cause in result.stderr and not result.stdout


def test_a_report_past_the_limit_is_refused(cli, saved):
    path = saved("")
    with path.open("wb") as file:
        file.truncate((256 << 20) + 1)
    assert "256 MiB" in cli("show", path, status=1).stderr


def test_an_event_whose_name_has_no_value_is_damaged(cli, saved):
    path = saved('[{"name" "args": {}},\n{"dur": 1, "name": "a_kernel_time"}]')
    assert "line 1: the JSON is damaged" in cli("show", path, status=1).stderr


def test_a_table_that_is_cut_short_has_no_total(show):
    report = show(PERFCHECK[: PERFCHECK.index("5      to")])
    assert len(report["layers"]) == 4 and report["total_us"] is None and "may be missing" in report["notes"][0]


@pytest.mark.parametrize("name", OWN)
def test_laminas_layouts_with_few_columns(show, name):
    report = show(OWN[name])
    assert (rows_of(report), report["remainder_us"]) == ([("a", "Conv", 5)], 5)


@pytest.mark.parametrize("separator", [",", ";", '","'])
def test_a_tflite_csv_that_was_saved_again(show, separator):
    sample = SAMPLES["tflite_csv"]
    text = sample.text.replace("NHWC, ", "NHWC!").replace(", ", separator).replace("NHWC!", "NHWC, ")
    assert rows_of(show(text.replace("]:7", "]:7" + separator))) == sample.layers


@pytest.mark.parametrize("name", OWN)
def test_laminas_layouts_with_padded_lines(show, name):
    assert rows_of(show(OWN[name].replace("\n", "   \n"))) == [("a", "Conv", 5)]


def test_a_column_added_to_a_tflite_csv_is_no_part_of_a_type(show):
    sample = SAMPLES["tflite_csv"]
    assert rows_of(show(sample.text.replace(", name\n", ", name, checked\n"))) == sample.layers


def test_only_a_known_status_leaves_an_openvino_layer_out(show):
    sample = SAMPLES["openvino_json"]
    assert rows_of(show(sample.text.replace("EXECUTED", "Executed"))) == sample.layers


def test_layers_of_one_name_stay_apart(show):
    assert [us for *_, us in rows_of(show(SAMPLES["openvino_csv"].text.replace("c_to_x", "c")))] == [1500, 500]


@pytest.mark.parametrize(
    "name", ["perfcheck", "tflite_text", "pyvlova", "kneron_text", "kneron_html", "vela", "ncs_page"]
)
def test_of_several_reports_the_first_is_read(show, name):
    report = show(SAMPLES[name].text * 2)
    assert rows_of(report) == SAMPLES[name].layers and any("several reports" in note for note in report["notes"])


def test_a_model_is_not_a_report(cli, small_model):
    assert "lamina profile" in cli("compare", small_model, small_model, status=1).stderr


def test_standard_input(cli):
    assert "stem@biases" in cli("show", "-", input=PERFCHECK).stdout


def test_what_each_tool_adds(show):
    perfcheck = show(PERFCHECK)
    assert [perfcheck[key] for key in ("fps", "min_fps", "max_fps", "runs")] == [200, 190.5, 210, 300]
    assert perfcheck["layers"][2]["origin"] == ["stem"]

    tflite = show(SAMPLES["tflite_csv"].text)
    assert [layer["unit"] for layer in tflite["layers"]] == ["npu", "cpu", "cpu"]
    assert tflite["layers"][0]["origin"] == ["a", "b"]
    assert (tflite["latency"]["min_us"], tflite["first_run_us"], tflite["remainder_us"]) == (3700, 9000, 50)

    pyvlova = show(PYVLOVA)
    (topi,) = pyvlova["other_series"]
    assert (pyvlova["device"], pyvlova["tuning_us"], topi["tool"], topi["total_us"]) == ("Some Card", 30e6, "TOPI", 9)
    assert [layer["tuning_us"] for layer in topi["layers"]] == [None, 50e6]

    fused, host, _ = show(SAMPLES["kneron_text"].text)["layers"]
    assert (fused["origin"], fused["bits_out"], fused["mac_cycles"]) == (["/a/Conv", "/a/Relu"], 8, 700)
    assert (host["origin"], host["unit"], host["mac_cycles"]) == (["/head/s"], "cpu", None)

    assert show(SAMPLES["zhouyi"].text)["ops"] == 5_000_000_000
    assert show(TRTEXEC)["layers"][0]["origin"] == ["w.weight", "Conv_1", "Sigmoid_2", "Mul_3"]
    assert show(VELA, "--clock", 100)["total_us"] == 60
    assert show(SAMPLES["vlab"].text)["layers"][0]["stddev_us"] is None


def test_a_delegate_is_not_added_to_its_own_operators(show):
    report = show(SAMPLES["tflite_text"].text.replace("[c]:3", "Delegate/Convolution:0"))
    assert [(layer["time_us"], layer["unit"]) for layer in report["layers"]] == [(2000, "npu"), (250, "cpu")]


def test_a_delegates_own_table_takes_its_place(show):
    text = SAMPLES["tflite_text"].text
    inner = text[text.index("Regular") :].replace("Vx Delegate", "Conv").replace("\t[a, b]:7", "\tDelegate/Conv:0")
    inner = "".join(line for line in inner.splitlines(True) if "]:" not in line)
    report = show(f"{text}Delegate internal: \n{inner}")
    assert [layer["name"] for layer in report["layers"]] == ["Delegate/Conv:0", "c", "d"]
    assert (report["layers"][0]["unit"], report["remainder_us"]) == ("npu", 50)


def test_a_name_that_a_terminal_wrapped(show):
    sample = SAMPLES["tflite_text"]
    report = show(sample.text.replace("[c]", "[long/\nname]").replace("[d]", "[d\n2]"))
    assert [row[:2] for row in rows_of(report)[1:]] == [("long/name", sample.layers[1][1]), ("d2", "SOFTMAX")]


def test_start_up_work_among_the_runs_is_left_out(show):
    text = SAMPLES["tflite_text"].text.replace("SOFTMAX", "AllocateTensors").replace("1\t[d]:6", "0\tAllocate/0")
    report = show(text.replace("Inference timings in us", "========== BENCHMARK RESULTS =========="))
    assert (len(report["layers"]), report["total_us"], report["runs"]) == (2, 3800, 50)


def test_vlab_in_seconds(show):
    latency = {"mean": 0.5, "latency_per_layers": [{"layer_name": "a", "mean": 0.25}]}
    report = show(json.dumps({"inference_latency": latency}))
    assert (report["total_us"], report["layers"][0]["time_us"]) == (500_000, 250_000) and "seconds" in report["notes"][
        0
    ]


def test_retyped_titles(show):
    sample = SAMPLES["openvino_csv"]
    assert rows_of(show(sample.text.replace("layerName;execStatus", "LAYERNAME;EXECSTATUS", 1))) == sample.layers


def test_velas_console_says_why_a_node_is_on_the_cpu(show):
    report = show(SAMPLES["vela_log"].text)
    assert (report["device"], report["layers"][1]["reason"]) == ("Ethos_U55_128", "Unsupported opType")
    assert [finding["kind"] for finding in report["findings"]] == ["uncosted"]


def test_names_that_the_tool_did_not_escape(show):
    assert show(TRTEXEC.replace("w.weight", 'say "hi" \\o/'))["layers"][0]["origin"][0] == 'say "hi" \\o/'


def ort_profile(model, folder, shape):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix, options.intra_op_num_threads = True, str(folder / "ort"), 1
    session = onnxruntime.InferenceSession(model, options)
    for _ in range(3):
        session.run(None, {session.get_inputs()[0].name: np.zeros(shape, np.float32)})
    return Path(session.end_profiling())


def test_onnx_runtimes_own_profile(cli, show, compare, small_model, tmp_path):
    path = ort_profile(small_model, tmp_path, (1, 3, 32, 32))
    runs = [event["dur"] for event in json.loads(path.read_text()) if event["name"] == "model_run"]
    report = show(path, "--model", small_model)
    assert (report["runs"], report["total_us"]) == (3, np.median(runs))
    assert [layer["macs"] for layer in report["layers"] if "Conv" in layer["op"]] == [221184, 131072]

    matched = compare(path, cli("profile", small_model, "--runs", 1, "--format", "json").stdout)["matched"]
    assert matched["a"]["convolutions"] == 2 and matched["b"]["convolutions"] == matched["b"]["of_convolutions"] > 0


def test_a_model_that_matches_nothing_is_refused(cli, saved, small_model):
    assert "none of its layers" in cli("show", saved(TRTEXEC), "--model", small_model, status=1).stderr


@pytest.mark.full
@pytest.mark.parametrize("flags", [["detailed_counters"], ["detailed_counters", "-json_stats"], ["average_counters"]])
def test_openvinos_own_counters(show, small_model, tmp_path, flags):
    # Without its telemetry package, OpenVINO sends nothing.
    tool = (
        "import sys; sys.modules['openvino_telemetry'] = None; from openvino.tools.benchmark.main import main; main()"
    )
    command = [sys.executable, "-c", tool, "-m", small_model, "-shape", "[1,3,32,32]", "-niter", "2"]
    log = subprocess.check_output([*command, "-pc", "-report_folder", tmp_path, "-report_type", *flags], text=True)
    for content in (next(tmp_path.glob("*counters*")), log):
        report = show(content)
        assert report["total_us"] > 0 and sum(layer["op"] == "Convolution" for layer in report["layers"]) == 2


@pytest.mark.parametrize(
    ("name", "rows", "total_us", "findings"),
    [
        ("myriad_perfcheck_ssd_mobilenet_v1.txt", 175, 91327, ["unfused", "layout"]),
        ("vlab_stm32mp257_yolov5.txt", 115, 1318980, ["fallback"]),
        ("zhouyi_z1_mobilenet_v2.json", 58, None, []),
        ("pyvlova_gtx1060_mobilenet_v2.md", 118, 2486.594, ["unfused"]),
        ("kneron_kl720_yolov5n.txt", 168, 42245.2, ["layout", "uncosted"]),
        ("kneron_kl530_yolov8n.html", 486, 69548.9, ["layout", "uncosted"]),
        ("kneron_kl530_yolov8n.json", 2, 69548.9, ["uncosted"]),
        ("myriad_mvncprofile_mobilenet_ssd.html", 82, 79690, []),
        ("tflite_imx8mp_mobilenet_v1_cpu.log", 31, 162980, []),
        ("tflite_imx8mp_mobilenet_v1_npu.log", 1, 2525.59, []),
        ("tflite_with_preamble.csv", 19, 50.1641, ["unfused"]),
        ("trtexec_mobilenet_v2_qat.json", 58, 355.92094, []),
        ("zhouyi_z1_resnet50.json", 60, None, []),
    ],
)
def test_real_reports(show, corpus, name, rows, total_us, findings):
    text = (corpus / "reports" / name).read_text()
    report = show(text)
    assert (len(report["layers"]), report["total_us"]) == (rows, total_us)
    assert [finding["kind"] for finding in report["findings"]] == findings
    assert rows_of(show(PASTINGS["one line"](text))) == rows_of(report)


def test_what_the_real_reports_fail_to_say(show, corpus):
    reports = corpus / "reports"
    text = show(reports / "vlab_stm32mp257_yolov5.txt")["findings"][0]["text"]
    assert "62 convolutions" in text and "hybrid" in text
    assert show(reports / "zhouyi_z1_mobilenet_v2.json")["ops"] == 615_198_122
    zhouyi = show(
        reports / "zhouyi_z1_mobilenet_v2.json", "--model", corpus / "models/mobilenet_v2_1.0_224_quant.tflite"
    )
    assert (zhouyi["ops"], zhouyi["layers"][1]["macs"]) == (615_198_122, 112 * 112 * 32 * 27)
    assert show(reports / "pyvlova_gtx1060_mobilenet_v2.md")["other_series"][0]["total_us"] == 1681.494
    layout, uncosted = show(reports / "kneron_kl720_yolov5n.txt")["findings"]
    assert "lamina cut" in layout["text"] and round(layout["saves_us"]) == 29840 and len(uncosted["layers"]) == 42


def test_every_real_convolution_is_matched(cli, compare, corpus, tmp_path):
    others = {
        "yolov5n_leaky.onnx": corpus / "reports/kneron_kl720_yolov5n.txt",
        "yolov5n.onnx": ort_profile(corpus / "models/yolov5n.onnx", tmp_path, (1, 3, 640, 640)),
    }
    for model, other in others.items():
        ours = cli("profile", corpus / "models" / model, "--runs", 1, "--warmup", 0, "--format", "json").stdout
        a, b = compare(ours, other)["matched"].values()
        assert a["convolutions"] == a["of_convolutions"] > 0 and b["convolutions"] == b["of_convolutions"] == 60
