"""Findings and comparisons."""

import pytest
from report_samples import PYVLOVA, SAMPLES, own

NPU, CPU = {"unit": "npu"}, {"unit": "cpu"}


def findings(report):
    return [(finding["kind"], finding["saves_us"], finding["layers"]) for finding in report["findings"]]


def test_only_steps_beside_a_convolution_are_unfused(show):
    ops = ["Pad", "Conv", "BiasAdd", "Relu6", "MaxPool", "Relu", "Pad", "MaxPool", "CONV_2D", "RESHAPE", "LOGISTIC"]
    assert findings(show(own([(f"n{i}", op, 10) for i, op in enumerate(ops)]))) == [("unfused", 40, [0, 2, 3, 10])]


def test_a_small_cause_is_no_finding(show):
    assert findings(show(own([("a", "Conv", 1000), ("b", "Relu", 5), ("c", "Transpose", 5)]))) == []


def test_fallbacks_are_grouped_by_root_cause(show):
    layers = [
        ("a", "Conv", 10, NPU),
        ("b", "Softmax", 5, {**CPU, "reason": "no Softmax"}),
        ("c", "Reshape", 20, {**CPU, "reason": "rank 5 is over 4"}),
        ("d", "Concat", 30, {**CPU, "reason": "between host nodes", "caused_by": "c"}),
        ("e", "Slice", 1, {**CPU, "reason": "rank 5 is over 4"}),
        ("f", "TopK", None, CPU),
    ]
    report = show(own(layers, source="estimated"))
    assert findings(report) == [("fallback", 51, [2, 3, 4]), ("fallback", 5, [1]), ("uncosted", None, [5])]
    assert "rank 5 is over 4" in report["findings"][0]["text"] and "1 only dragged" in report["findings"][0]["text"]


def test_a_hybrid_file_is_named_only_on_evidence(show):
    (with_log,), (alone,) = (show(SAMPLES[name].text)["findings"] for name in ("vlab_page", "vlab"))
    assert "2 convolutions" in with_log["text"] and "hybrid" in with_log["text"] and "quantize" in with_log["text"]
    assert alone["layers"] == [1, 3] and "hybrid" not in alone["text"]


def test_layout_changes_in_the_head_are_cut_off(show):
    head, body = [("a", "Conv", 10), ("t", "Transpose", 30)], [("t", "Transpose", 30), ("a", "Conv", 10)]
    assert "lamina cut" in show(own(head))["findings"][0]["text"]
    assert "lamina cut" not in show(own(body))["findings"][0]["text"]
    already_cut = [("a", "Conv", 10), ("t", "Layout", 30, {"origin": []})]
    assert "lamina cut" not in show(own(already_cut))["findings"][0]["text"]


def test_a_command_names_the_target_that_the_device_is(show):
    assert "--target ethos-u55`" in show(SAMPLES["vela_log"].text)["findings"][0]["text"]


def test_layers_far_from_their_floor(show):
    report = show(own([("a", "Conv", 100, {"floor_us": 10}), ("b", "Conv", 100, {"floor_us": 60})]))
    assert findings(report) == [("far_from_floor", 90, [0])]


def test_a_reports_own_findings_are_kept(show):
    estimated = {"kind": "layout", "text": "cut it", "saves_us": 12, "layers": [1]}
    report = show(own([("a", "Conv", 10), ("t", "Transpose", 30)], findings=[estimated]))
    assert report["findings"] == [{**estimated, "upper_bound": False}]


def test_groups_span_different_fusions(compare):
    first = [("x", "Conv+Relu", 10, {"origin": ["a", "b"]}), ("c", "Add", 2), ("only", "Copy", 1), ("n/d", "Conv", 4)]
    second = [("a", "Conv", 6), ("y", "Relu+Add", 3, {"origin": ["b", "c"]}), ("n_d", "Conv", 8), ("new", "Neg", 5)]
    result = compare(own(first), own(second))
    sides = [(group["a"]["layers"], group["b"]["layers"], group["change_us"]) for group in result["groups"]]
    assert sides == [([0, 1], [0, 1], -3), ([3], [2], 4)]
    assert [(group["name"], group["change_us"]) for group in result["unmatched"]] == [("only", None), ("new", None)]


def test_a_piece_of_a_convolution_goes_with_its_node(compare):
    apart = [("a", "Conv", 4, {"origin": []}), ("a", "Layout", 1, {"origin": []}), ("a", "Conv", 5, {"tensors": ["t"]})]
    for name in "at":
        (group,) = compare(own(apart), own([(name, "Conv", 12)]))["groups"]
        assert (group["a"]["layers"], group["change_us"]) == ([0, 2], 3)


def test_the_largest_change_may_be_a_layer_that_did_not_match(cli, saved):
    first, second = own([("a", "Conv", 10)]), own([("a", "Conv", 12), ("t", "Transpose", 30)])
    assert "Most lost   30 us, at t, which is only in B" in cli("compare", saved(first), saved(second)).stdout


def timed(total_us, spread_us=None):
    return own([("a", "Conv", total_us, {"spread_us": spread_us})], latency={"spread_us": spread_us})


@pytest.mark.parametrize(
    ("time_us", "spread_us", "verdict"),
    [(102, 1, "within noise"), (104, 1, "slower"), (90, 1, "faster"), (104, None, "noise unknown")],
)
def test_differences_are_held_against_the_noise(compare, time_us, spread_us, verdict):
    result = compare(timed(100, spread_us), timed(time_us, spread_us))
    assert result["total"]["verdict"] == result["groups"][0]["verdict"] == verdict


def test_the_gate(cli, saved):
    base = saved(timed(100))
    cli("compare", base, saved(timed(105)), "--fail-above", "5%")
    result = cli("compare", base, saved(timed(106)), "--fail-above", "5%", status=3)
    assert "+6.0%" in result.stderr and "Most lost   6 us, at a\n" in result.stdout and "won" not in result.stdout
    assert "needs a total" in cli("compare", base, saved(SAMPLES["zhouyi"].text), "--fail-above=5", status=1).stderr
    cli("compare", base, base, "--fail-above", "lots", status=2)


def test_the_series_of_one_file(cli, saved):
    assert cli("compare", saved(PYVLOVA), "--format", "csv").stdout.endswith("Total,,,14.500,9.000,-5.500,0.62,\n")
    assert "| net.features\\[0\\].conv | Conv | Conv |" in cli("compare", saved(PYVLOVA), "--format", "markdown").stdout
    cli("compare", saved(timed(1)), status=2)
