"""The command on a GPU: reports, tuning, caches and errors."""

import json
import os

import numpy as np
import onnx
import pytest
from gpu_checks import normal, small_network
from onnx.helper import make_node as node

from support import make_model, single_node

pytestmark = pytest.mark.usefixtures("opencl")
QUICK = ("--device", "opencl", "--runs", 2, "--warmup", 0)


def saved(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_profile_times_kernels_and_transfers_apart(cli, tmp_path):
    nodes = [node("Conv", ["x", "w"], ["a"]), node("CumSum", ["a", "axis"], ["y"])]
    model = make_model(nodes, {"x": normal(1, 4, 5, 5)}, ["y"], {"w": normal(4, 4, 1, 1), "axis": np.int64(1)})
    report = json.loads(cli("profile", saved(tmp_path, model), *QUICK, "--format", "json").stdout)
    rows = [(layer["op"], layer["unit"]) for layer in report["layers"]]
    assert rows == [("Upload", "gpu"), ("Conv", "gpu"), ("Download", "gpu"), ("CumSum", "cpu")]
    assert all(layer["time_us"] is not None for layer in report["layers"])
    (finding,) = [finding for finding in report["findings"] if finding["kind"] == "fallback"]
    assert "in transfers" in finding["text"] and "no kernel for it" in finding["text"]
    assert finding["saves_us"] == pytest.approx(sum(layer["time_us"] for layer in report["layers"][2:]), abs=0.01)


def test_tune_reports_each_operator_beside_its_untuned_time(cli, tmp_path):
    path = saved(tmp_path, small_network()[0])
    table = cli("tune", path, "--device", "opencl", "--budget", 2, "--format", "pyvlova").stdout
    assert "- GPU: " in table
    rows = [line for line in table.splitlines() if line.startswith("|")]
    assert rows[0].count("Running Time") == rows[0].count("Tuning Time") == 2
    assert all(cell.strip() != "-" for row in rows[2:] for cell in row.split("|")[2:4])
    assert len(rows) == len(json.loads(cli("inspect", path, *QUICK[:2], "--format", "json").stdout)["layers"]) + 3


def test_compiled_kernels_are_cached_and_a_damaged_one_is_made_again(cli, tmp_path):
    path = saved(tmp_path, single_node("Neg", {"x": normal(5)}))
    np.save(tmp_path / "x.npy", normal(5))
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "POCL_KERNEL_CACHE": "0"}

    def run():
        cli("run", path, tmp_path / "x.npy", *QUICK[:2], "--save-tensors", tmp_path / "out", env=environment)
        assert np.array_equal(np.load(next((tmp_path / "out").rglob("*.npy"))), -normal(5))
        (kernel,) = (tmp_path / "lamina" / "kernels").iterdir()
        return kernel, kernel.stat().st_ino

    kernel, identity = run()
    assert run() == (kernel, identity)
    kernel.write_bytes(kernel.read_bytes()[:-99])
    assert run()[1] != identity


def test_the_kernels_unused_for_longest_leave_a_full_cache(cli, tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "POCL_KERNEL_CACHE": "0"}
    kernels = tmp_path / "lamina" / "kernels"
    np.save(tmp_path / "x.npy", normal(5))

    def run(op):
        cli("run", saved(tmp_path, single_node(op, {"x": normal(5)})), tmp_path / "x.npy", *QUICK[:2], env=environment)

    run("Neg")
    (used,) = kernels.iterdir()
    os.utime(used, (0, 0))
    for day in (1, 2, 3):
        with open(kernels / f"day{day}", "wb") as file:
            file.truncate(100 << 20)
        os.utime(file.name, (day * 86400,) * 2)
    run("Neg")
    run("Abs")
    assert used.exists()
    assert sorted(path.name for path in kernels.glob("day*")) == ["day2", "day3"]


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"OCL_ICD_VENDORS": "/var/empty"}, "there is no OpenCL device"),
        ({"LAMINA_OPENCL_DEVICE": "abacus"}, "no OpenCL device has 'abacus' in its name"),
        (
            {"LAMINA_OPENCL_DEVICE": "pthread", "POCL_EXTRA_BUILD_FLAGS": "-Dlogistic=1"},
            "could not compile kernel map_",
        ),
    ],
)
def test_errors_name_their_cause(cli, tmp_path, environment, message):
    path = saved(tmp_path, single_node("Neg", {"x": normal(5)}))
    assert message in cli("profile", path, *QUICK, env=os.environ | environment, status=1).stderr


def test_a_plan_too_large_for_the_device_is_refused(cli, tmp_path):
    path = saved(tmp_path, single_node("Neg", {"x": (np.float32, [1 << 29])}))
    environment = os.environ | {"LAMINA_OPENCL_DEVICE": "pthread", "POCL_MEMORY_LIMIT": "1"}
    result = cli("inspect", path, *QUICK[:2], env=environment, status=None)
    assert "is out of memory: 2048 MiB more are needed" in result.stderr + result.stdout


@pytest.mark.full
def test_a_minute_of_tuning_beats_untuned(cli):
    """A variant is kept only if it wins beyond chance, in alternation with the untuned plan."""

    def report_of(verb, *flags):
        return json.loads(cli(verb, "zoo:mobilenet_v2", *QUICK[:2], "--format", "json", *flags).stdout)

    def kernels(report):
        return [layer["kernel"] for layer in report["layers"]]

    tuned = report_of("tune", "--budget", 60)
    assert "wrong results" not in json.dumps(tuned)
    assert kernels(report_of("inspect")) == kernels(tuned) != kernels(report_of("inspect", "--untuned"))
