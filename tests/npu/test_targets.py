"""Target files, and fitting them."""

import json

import pytest
from estimates import toy_target
from npu_networks import seeded


def test_a_printed_target_is_the_built_in_one(cli, estimate, saved):
    listed = json.loads(cli("targets", "--format", "json").stdout)
    assert len(listed) == 7
    for target in listed:
        text = cli("targets", target["name"]).stdout
        copy = saved("copy.json", ("\ufeff" + text.replace("\n", "\r\n")).encode())
        assert estimate("zoo:yolov5n", copy)["layers"] == estimate("zoo:yolov5n", target["name"])["layers"]
        assert target["name"] == "zhouyi-z1" or json.loads(text)["calibration"]["sources"]


def test_a_file_changes_only_what_it_names_of_its_base(estimate, saved):
    slow = saved("slow.json", {"based_on": "kl720", "name": "slow", "npu": {"mhz": 350}, "rules": {"rank": None}})
    report, base = estimate("zoo:mobilenet_v2", slow), estimate("zoo:mobilenet_v2", "kl720")
    assert report["layers"][0]["time_us"] == pytest.approx(2 * base["layers"][0]["time_us"])
    assert "for kl720 before this file's changes" in report["calibration"]
    assert not any("rank" in (layer["reason"] or "") for layer in estimate("zoo:yolov5n", slow)["layers"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": None}, "name: it is missing"),
        ({"colour": 1}, "colour: no such field"),
        ({"based_on": "kl999"}, "based_on: 'kl999' is not one of"),
        ({"operators": ["Conv", "Convolve"]}, "operators: 'Convolve' is not an operator"),
        ({"conversion": "int4"}, "conversion: expected one of none, int8, float16"),
        ({"npu": {"mhz": 0}}, "npu.mhz: expected a number"),
        ({"npu": {"mhz": "700"}}, "npu.mhz: expected a number"),
        ({"npu": {"overlap": {"start": 2}}}, "npu.overlap: start: expected a number"),
        ({"npu": {"overlap": {"value": 1}}}, 'npu.overlap: expected a number, or "start"'),
        ({"npu": {"memory": {"external": {"rate": 1}}}}, "npu.memory.external.rate: no such field"),
        ({"npu": {"engines": {"a": {"cycles": 1, "rows": 1.5}}}}, "npu.engines.a.rows: expected a whole number"),
        ({"npu": {"engines": {"a": {"ops": ["Conv"], "cycles": 1}}}}, "npu.engines: one engine must"),
        ({"rules": {"r": {"require": {"width": 1}}}}, "rules.r.require.width: no such property"),
        ({"rules": {"r": {"require": {"rank": {"max": 4}}}}}, "rules.r.require.rank: expected a range"),
        ({"rules": {"r": {"require": {"precision": [8]}}}}, "rules.r.require.precision: expected one of int8"),
        ({"fusions": {"f": {"into": {"when": {"rank": []}}}}}, "fusions.f.into.when.rank: the list is empty"),
        ({"fusions": []}, "fusions: expected an object"),
    ],
)
def test_a_fault_is_named_by_its_field(cli, saved, changes, message):
    path = saved("bad.json", toy_target(**changes))
    assert f"{path}: {message}" in cli("estimate", "zoo:mobilenet_v2", "--target", path, status=1).stderr


@pytest.mark.parametrize("content", [b'{\n"name": }', b'{"name": "a",\n"name": "b"}'])
def test_bad_json_is_named_by_its_line(cli, saved, content):
    assert "bad.json: line 2" in cli("targets", saved("bad.json", content), status=1).stderr


def unknowns(conv, rest, rate):
    engines = {"array": {"ops": ["Conv"], "inputs": 8, "outputs": 8, "cycles": conv}, "rest": {"cycles": rest}}
    return toy_target(npu={"engines": engines, "memory": {"external": {"bytes_per_cycle": rate}}})


@pytest.fixture
def fit(cli, saved, tmp_path):
    def run(*arguments):
        start = saved("start.json", unknowns({"start": 1}, {"start": 1}, {"start": 10}))
        cli("targets", "fit", start, *arguments, "-o", tmp_path / "fitted.json")
        return json.loads((tmp_path / "fitted.json").read_text())

    return run


def test_a_fit_recovers_the_rates_behind_a_report(cli, estimate, saved, fit, tmp_path):
    model, truth = saved("a.tflite", seeded(1)), saved("truth.json", unknowns(2.5, 4, 3))
    report = saved("report.json", estimate(model, truth))
    fitted = fit(model, report, "--measured", "--data", "our board")
    npu, calibration = fitted["npu"], fitted["calibration"]
    rates = [*(engine["cycles"] for engine in npu["engines"].values()), npu["memory"]["external"]["bytes_per_cycle"]]
    assert [rate["fitted"] for rate in rates] == pytest.approx([2.5, 4, 3], rel=0.1)
    assert calibration["convolutions"]["left_out"] < 1
    assert calibration["totals"]["left_out"] is None
    assert [(source["model"], source["times"]) for source in calibration["sources"]] == [("a.tflite", "report.json")]

    other = saved("b.tflite", seeded(4))
    again = estimate(other, tmp_path / "fitted.json")
    assert again["total_us"] == pytest.approx(estimate(other, truth)["total_us"], rel=0.02)
    assert again["calibration"] == "on measurements (our board)"
    refit = cli("targets", "fit", tmp_path / "fitted.json", model, report, "--measured", "--data", "our board")
    assert json.loads(refit.stdout) == fitted


def test_a_left_out_total_has_no_part_in_its_own_estimate(fit):
    def left_out(last):
        pairs = ["zoo:mobilenet_v2", "20s", "zoo:yolov5n", "0.0125fps", "zoo:ssd_mobilenet_v1", last]
        source = fit(*pairs)["calibration"]["sources"][2]
        return source["ms"], source["in_sample"], source["left_out"]

    first, second = left_out("50000ms"), left_out("90000000us")
    assert (first[0], second[0]) == (50000, 90000)
    assert first[1] < second[1]
    assert first[2] == second[2]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["kl720", "zoo:mobilenet_v2"], 2, "usage"),
        (["kl720", "zoo:mobilenet_v2", "0ms"], 2, "'0ms' is not a time"),
        (["kl720", "zoo:mobilenet_v2", "missing.txt"], 1, "missing.txt"),
        (["zhouyi-z1", "zoo:mobilenet_v2", "1ms"], 1, "nothing is left to the fit"),
        (["ethos-u55", "zoo:mobilenet_v2", "1ms"], 1, "none of it runs on this NPU"),
    ],
)
def test_a_fit_that_cannot_work_writes_nothing(cli, tmp_path, arguments, status, message):
    assert message in cli("targets", "fit", *arguments, "-o", tmp_path / "out.json", status=status).stderr
    assert not list(tmp_path.iterdir())
