"""`profile --host --delegate`, against a stand-in for the board's benchmark_model."""

import csv
import io
import json
import shlex

import numpy as np
import pytest

from support.boards import wait_until, write_program
from support.tflite_builder import ModelBuilder, Tensor, constant, table

LIBRARY = "lib vx's $(touch ran).so"
HYBRID_REFUSAL = "ERROR: hybrid data type is not supported in conv2d."
SPLIT = [("CONV_2D", 7.0, "[conv]:0"), ("Vx Delegate", 0.5, "[out]:3")]


@pytest.fixture
def model(tmp_path):
    builder = ModelBuilder()
    image = builder.input(Tensor(shape=(1, 8, 8, 4), name="image"))
    weights, bias = constant(np.ones((4, 1, 1, 4), np.int8), scale=0.1), np.zeros(4, np.float32)
    options = table("Conv2DOptions", strideW=1, strideH=1, dilationWFactor=1, dilationHFactor=1)
    value = builder.operator("CONV_2D", [image, weights, bias], [Tensor(shape=(1, 8, 8, 4), name="conv")], options)
    for operator, name in (("LOGISTIC", "logistic"), ("TANH", "out")):
        value = builder.operator(operator, value, [Tensor(shape=(1, 8, 8, 4), name=name)])
    (tmp_path / "my model.tflite").write_bytes(builder.finish(value))
    return tmp_path / "my model.tflite"


def printed_report(rows):
    total = sum(ms for _, ms, _ in rows)
    header = f"\t{'[node type]':>40}\t  [first]\t [avg ms]\t     [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]\n"
    body = "".join(
        f"\t{op:>40}\t{ms:9.3f}\t{ms:9.3f}\t{ms / total:8.3%}\t{1:8.3%}\t{0:10.3f}\t{1:9}\t{name}\n"
        for op, ms, name in rows
    )
    us = round(1000 * total + 20)
    return (
        f"INFO: STARTING!\nINFO: count=50 first={us} curr={us} min={us - 9} max={us + 9} avg={us} std=4\n\n"
        f"INFO: Inference timings in us: Init: 900, First inference: 9000, Warmup (avg): 9000, Inference (avg): {us}\n"
        "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:\n"
        + "".join(
            f"{'=' * 30} {title} {'=' * 30}\n{header}{body}\n" for title in ("Run Order", "Top by Computation Time")
        )
    )


def stand_in(model, flags=(), rows=SPLIT):
    """A script that fails unless it is given the model's bytes and exactly these flags."""
    wanted = [f"--external_delegate_path={LIBRARY}", "--enable_op_profiling=true"]
    wanted = "".join(f"<{flag}>" for flag in [*wanted, "--max_profiling_buffer_entries=1030", *flags])
    return (
        f'cmp "${{1#--graph=}}" {shlex.quote(str(model))} && shift || exit\n'
        f'test "$(printf "<%s>" "$@")" = {shlex.quote(wanted)} || {{ echo wrong flags: "$@"; exit 1; }}\n'
        f"echo {HYBRID_REFUSAL} >&2\nprintf %s {shlex.quote(printed_report(rows))}"
    )


@pytest.fixture
def profile(cli, boards, model):
    yield lambda *flags, **options: cli(
        "profile", model, "--delegate", LIBRARY, *flags, env=boards.environment, **options
    )
    wait_until(boards.is_clean)
    assert not any(boards.folder.rglob("ran"))


def test_the_report_is_imported_with_its_fall_backs(profile, boards, model):
    host = boards.add("npu", benchmark_model=stand_in(model))
    report = json.loads(profile("--host", host, "--format", "json").stdout)
    assert (report["source"], report["model"], report["total_us"]) == ("imported", str(model), 7520)
    assert report["device"] == f"npu: {LIBRARY}"
    conv, partition = report["layers"]
    assert (conv["unit"], conv["time_us"], conv["macs"], partition["unit"]) == ("cpu", 7000, 1024, "npu")
    assert "hybrid" in conv["reason"]
    assert (report["findings"][0]["kind"], report["findings"][0]["layers"]) == ("fallback", [0])


def test_flags_are_translated(profile, model, tmp_path):
    flags = ["--num_runs=20", "--min_secs=0", "--warmup_runs=2", "--warmup_min_secs=0", "--num_threads=2"]
    flags += ["--input_layer=image", "--input_layer_shape=1,4,6,4", "--external_delegate_options=a:1;b:c d"]
    tool = write_program(tmp_path / "its tools/benchmark", stand_in(model, [*flags, "--max_secs=9"]))
    given = ["--runs=20", "--warmup=2", "--threads=2", "--shape=1x4x6x4", "--delegate-options=a:1;b:c d"]
    profile("--host=plain", *given, "--max_secs=9", "--benchmark-model", tool)


@pytest.mark.parametrize("order", [1, -1])
def test_boards_that_split_differently_share_rows(profile, boards, model, order):
    on_cpu = [("CONV_2D", 9.0, "[conv]:0"), ("LOGISTIC", 1.0, "[logistic]:1"), ("TANH", 2.0, "[out]:2")]
    boards.add("unused", benchmark_model=stand_in(model, rows=on_cpu))
    boards.add("npu", benchmark_model=stand_in(model))
    result = profile(*["--host=unused", "--host=npu"][::order], "--format=csv")
    assert result.stderr.startswith("lamina: unused: No layer ran on the delegate") and "npu:" not in result.stderr
    _, *rows = csv.reader(io.StringIO(result.stdout))
    times = np.float64([row[2:][::order] for row in rows])
    assert times.tolist() == [[9000, 7000], [3000, 500], [20, 20], [12020, 7520]]


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("echo Failed to apply EXTERNAL delegate. >&2; exit 1", [], "the run failed\n  Failed to apply"),
        ("kill -SEGV $$", [], "the run was ended by a signal (Segmentation fault)"),
        ("echo STARTING!", [], "its report"),
        ("", ["--benchmark-model=/no/such/tool"], "found no benchmark_model"),
        ("", ["--delegate=/no/such.so"], "/no/such.so: no such file"),
    ],
)
def test_a_failure_on_the_board_is_explained(profile, boards, script, flags, message):
    result = profile("--host", boards.add("broken", benchmark_model=script), *flags, status=1)
    assert result.stderr.startswith("lamina: broken: ") and message in result.stderr and not result.stdout


def test_wrong_usage(cli, profile, boards):
    assert "--delegate needs --host" in profile(status=2).stderr
    assert "--fuse=none does not apply" in profile("--host=down", "--fuse=none", status=2).stderr
    assert "x.npy does not apply" in profile("--host=down", "x.npy", status=2).stderr
    built_in = cli("profile", "zoo:yolov5n", "--host=down", "--delegate=a.so", env=boards.environment, status=2)
    assert "needs a TFLite model" in built_in.stderr
