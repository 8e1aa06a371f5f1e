"""`profile --host`, against a real sshd."""

import csv
import io
import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

from support import BUILD, make_model
from support.boards import wait_until, write_program

QUICK = ["--runs", 2, "--warmup", 0, "--threads", 1]
AWKWARD = 'it\'s $(touch ran) `touch ran`; "é" \\ *'


def small_model(name="x"):
    nodes = [
        onnx.helper.make_node("Conv", [name, "w"], ["c"], "conv"),
        onnx.helper.make_node("Relu", ["c"], ["r"], "relu"),
        onnx.helper.make_node("Softmax", ["r"], ["y"], "softmax"),
    ]
    return make_model(nodes, {name: (np.float32, (1, 3, "h", "w"))}, ["y"], {"w": np.ones((16, 3, 3, 3), np.float32)})


@pytest.fixture
def model(tmp_path):
    onnx.save(small_model(), tmp_path / "small.onnx")
    return tmp_path / "small.onnx"


@pytest.fixture
def profile(cli, boards):
    yield lambda *arguments, **options: cli("profile", *arguments, *QUICK, env=boards.environment, **options)
    wait_until(boards.is_clean)


def json_of(result):
    return json.loads(result.stdout)


@pytest.mark.parametrize("busybox", [False, True])
def test_a_host_gives_what_this_machine_would(profile, boards, model, busybox):
    host = boards.add_busybox() if busybox else "plain"
    flags = [model, "--shape", "1x3x12x10", "--fuse", "none", "--isa", "portable", "--format", "json"]
    here, there = json_of(profile(*flags)), json_of(profile(*flags, "--host", host))
    assert boards.is_clean()
    assert there["device"] == f"{host}: {here['device']}" and there["total_us"] > 0
    for key in ("source", "model", "inputs", "macs", "runs", "threads"):
        assert there[key] == here[key]
    assert [layer["kernel"] for layer in there["layers"]] == [layer["kernel"] for layer in here["layers"]]


def test_a_built_in_network_and_the_hosts_notes(profile, model):
    assert json_of(profile("zoo:mobilenet_v2", "--host", "plain", "--format", "json"))["macs"] == 300774272
    assert "plain: it says\n  lamina: input 'x' is" in profile(model, "--host", "plain").stderr


def test_names_stay_text_and_every_file_travels(profile, boards, tmp_path):
    model, photo, labels = (tmp_path / f"{AWKWARD}{ending}" for ending in (".onnx", ".png", ".$(touch ran)"))
    onnx.save(small_model(AWKWARD), model, save_as_external_data=True, location="weights", size_threshold=0)
    Image.new("RGB", (20, 20)).save(photo)
    labels.write_text("cat\n")
    flags = ["--shape", f"{AWKWARD}=1x3x8x9", "--preprocess", "imagenet", "--labels", labels, "--format", "json"]
    report = json_of(profile(model, f"{AWKWARD}={photo}", *flags, "--host", "plain", cwd=tmp_path))
    assert report["model"] == str(model) and report["preprocess"]["median_us"] > 0
    assert (report["inputs"][0]["name"], report["inputs"][0]["shape"]) == (AWKWARD, "1x3x8x9")
    assert not [*tmp_path.rglob("ran"), *boards.folder.rglob("ran")]


@pytest.mark.parametrize("host", ["-V", "me@-V", "a b", "a;b", "$(a)", "a`b`", "a'b", "a\nb", ""])
def test_a_host_that_is_no_name_is_refused(profile, model, host):
    assert "--host takes [USER@]HOST" in profile(model, f"--host={host}", status=2).stderr


def test_mistakes_are_found_before_connecting(profile, model, tmp_path):
    assert "given twice" in profile(model, "--host", "down", "--host", "down", status=2).stderr
    assert "absent.npy" in profile(model, tmp_path / "absent.npy", "--host", "down", status=1).stderr
    assert "would replace an input" in profile(model, "--host", "down", "-o", model, "--format=json", status=2).stderr


def test_hosts_run_at_once_and_come_back_as_one_comparison(profile, boards, model, tmp_path):
    names = ["one", "two", "three"]
    all_here = " && ".join(f"test -f {tmp_path}/{name}" for name in names)
    meet = f'touch {tmp_path}/$BOARD; until {all_here}; do sleep 0.05; done; PATH=/usr/bin:/bin exec tar "$@"'
    hosts = [f"--host={boards.add(name, tar=meet)}" for name in names]
    header, *rows, total = csv.reader(io.StringIO(profile(model, *hosts, "--format", "csv").stdout))
    assert header == ["Layer", "Op", "one us", "two us", "three us"] and total[0] == "Total"
    assert "softmax" in [row[0] for row in rows]
    np.testing.assert_allclose(np.float64([row[2:] for row in rows]).sum(0), np.float64(total[2:]), atol=0.01)
    report = json_of(profile(model, *hosts, "--format", "json"))
    assert [series["device"].split(":")[0] for series in (report, *report["other_series"])] == names


def test_hosts_that_fail_are_named_and_the_rest_are_kept(profile, boards, model, tmp_path):
    boards.add("drops", tar='PATH=/usr/bin:/bin tar "$@"; kill -KILL $SESSION')
    boards.add("full", tar="echo No space left on device >&2; exit 2")
    hosts = ["down", "plain", "drops", boards.add_machine("armv7l"), "full", boards.add("other")]
    result = profile(model, *(f"--host={host}" for host in hosts), "-o", tmp_path / "out.txt", status=1)
    for line in ("down: cannot connect", "drops: the connection was lost", "armv7l: its machine is armv7l"):
        assert f"lamina: {line}" in result.stderr
    assert "full: the run failed\n  No space left" in result.stderr
    assert result.stderr.endswith("no result came from down, drops, armv7l, full\n")
    text = (tmp_path / "out.txt").read_text()
    assert "plain: " in text and "other: " in text and "No result came from down" in text


def test_an_earlier_report_survives_when_no_host_answers(profile, model, tmp_path):
    (tmp_path / "out.json").write_text("earlier")
    profile(model, "--host", "down", "-o", tmp_path / "out.json", status=1)
    assert (tmp_path / "out.json").read_text() == "earlier"


@pytest.mark.parametrize("place", ["riscv64/lamina", "lamina-riscv64"])
def test_the_command_for_the_hosts_machine_is_sent(boards, model, tmp_path, place):
    command = shutil.copy(BUILD / "lamina", tmp_path)
    write_program(tmp_path / place, f'echo the other build >&2; exec {command} "$@"')
    arguments = [command, "profile", model, "--runs=1", "--warmup=0", "--host", boards.add_machine("riscv64")]
    result = subprocess.run(arguments, env=boards.environment, capture_output=True, text=True, check=True)
    assert "the other build" in result.stderr


def test_the_host_stops_and_cleans_up_when_the_command_is_killed(boards, model):
    arguments = [BUILD / "lamina", "profile", model, "--runs=100000", "--run_delay=1", "--host=plain"]
    with subprocess.Popen(arguments, env=boards.environment) as process:
        wait_until(lambda: any(boards.temporary.glob("*/output")))
        process.kill()
    wait_until(boards.is_clean)
