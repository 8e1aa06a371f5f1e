"""Reports from Python."""

import pytest

import lamina


def test_a_profile_converts_prints_and_reads_back(tmp_path, monkeypatch):
    report = lamina.profile("zoo:mobilenet_v2", threads=1, runs=2, fuse="ops", warmup=None)
    content = report.to_dict()
    assert content["source"] == "measured"
    assert sum("Conv" in layer["op"] for layer in content["layers"]) >= 52
    assert content["layers"][0]["op"] in str(report)
    assert content["layers"][0]["op"] in report._repr_html_()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-saved.json").write_text(report.render("json"))
    assert lamina.show("-saved.json").to_dict()["layers"] == content["layers"]


def test_failures_carry_the_command_message():
    with pytest.raises(lamina.ArgumentError, match="--laps"):
        lamina.profile("zoo:mobilenet_v2", laps=3)
    with pytest.raises(lamina.Error, match=r"absent\.txt"):
        lamina.show("absent.txt")
