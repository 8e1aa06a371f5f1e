"""The AArch64 build under qemu-user. `make test-aarch64` names its folder in LAMINA_AARCH64."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from recipes import CORPUS_MODELS, five_pictures
from test_whole_models import GENERATED, INTEGER, Subject

from support import BUILD, ROOT
from support.boards import write_program

FOLDER = Path(os.environ.get("LAMINA_AARCH64", ""))
pytestmark = pytest.mark.skipif("LAMINA_AARCH64" not in os.environ, reason="run by `make test-aarch64`")

# What qemu is to emulate, and the best kernels for it. It has no A55, so an A76 takes that identity.
CORES = {
    "cortex-a53": ("cortex-a53", "cortex-a53"),
    "cortex-a55": ("cortex-a76,midr=0x412fd050", "cortex-a55"),
    "cortex-a72": ("cortex-a72", "neon"),
    "cortex-a76": ("cortex-a76", "dotprod"),
    "max": ("max,pauth=off", "i8mm"),
}
QUICK_MODELS = ["mlperf_vww_96_int8.tflite", "mlperf_resnet8_cifar10_float.tflite", "mobilenet_v2_qdq.onnx"]


def emulate(core, program, *arguments, **variables):
    libraries = "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={FOLDER}/libraries/usr/lib/aarch64-linux-gnu"
    command = ["qemu-aarch64", "-cpu", CORES[core][0], *libraries, FOLDER / program, *map(str, arguments)]
    result = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_command_is_static_stripped_and_small():
    headers = subprocess.run(["readelf", "-lS", FOLDER / "lamina"], capture_output=True, text=True, check=True).stdout
    assert "LOAD" in headers and not any(word in headers for word in ("INTERP", "DYNAMIC", ".symtab"))
    assert (FOLDER / "lamina").stat().st_size < 5e6


@pytest.mark.parametrize("core", CORES)
def test_each_core_gets_its_kernels(core):
    report = json.loads(emulate(core, "lamina", "inspect", "zoo:mobilenet_v2", "--format=json"))
    assert report["device"].endswith(f", {CORES[core][1]}")


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("checker", ["kernels_test", "layers_test"])
def test_checker(checker, core, request):
    share = "0.25" if request.config.getoption("full") == "all" else "0.1"
    sample = {"LAMINA_CHECK_ROUNDS": share} if checker == "layers_test" else {}
    assert "OK ]" in emulate(core, f"tests/{checker}", LAMINA_CHECK_ISA=CORES[core][1], **sample)


def model_cases():
    """The slow suite runs each model on one core, in turn."""
    cores = ("cortex-a53", "cortex-a55", "cortex-a76", "max")
    for index, name in enumerate([*GENERATED, *CORPUS_MODELS]):
        for core in cores:
            is_quick = name in QUICK_MODELS and (name in CORPUS_MODELS or core == "cortex-a76")
            slow = pytest.mark.full if core == cores[index % len(cores)] else pytest.mark.exhaustive
            yield pytest.param(name, core, marks=[] if is_quick else slow)


def run_emulated(core, subject, feed, folder):
    folder.mkdir()
    inputs = [folder / f"{index}.npy" for index in range(len(feed))]
    for path, array in zip(inputs, feed, strict=True):
        np.save(path, array)
    named = [f"{port.name}={path}" for port, path in zip(subject.model.inputs, inputs, strict=True)]
    flags = "--decode=tensors", "--threads=2", "--save-tensors", folder / "out"
    emulate(core, "lamina", "run", subject.model.path, *named, *flags)
    saved = {"".join(filter(str.isalnum, path.stem)): np.load(path) for path in (folder / "out").iterdir()}
    return [saved["".join(filter(str.isalnum, port.name))] for port in subject.model.outputs]


@pytest.mark.parametrize(("name", "core"), list(model_cases()))
def test_model(name, core, tmp_path):
    """An integer model gives this machine's bits. Any other is judged against its format's own engine."""
    subject, picture = Subject(name), five_pictures()[1]
    feed = subject.feed(picture)
    outputs = run_emulated(core, subject, feed, tmp_path / "run")
    if name in INTEGER:
        for one, other in zip(outputs, subject.run(feed), strict=True):
            np.testing.assert_array_equal(one, other, strict=True)
    else:
        verdicts = subject.model.judge([outputs], [feed], [subject.feed(picture, nudged=True)])
        assert [verdict for verdict in verdicts if not verdict.passed] == []


@pytest.mark.full
@pytest.mark.parametrize("name", [*GENERATED, *CORPUS_MODELS])
def test_kernels_cover_the_work(name):
    subject = Subject(name)
    feed = subject.feed(five_pictures()[1])
    shapes = [
        f"--shape={p.name}={'x'.join(map(str, x.shape))}" for p, x in zip(subject.model.inputs, feed, strict=True)
    ]
    layers = json.loads(emulate("cortex-a72", "lamina", "inspect", subject.model.path, *shapes, "--format=json"))[
        "layers"
    ]
    plain = [layer for layer in layers if layer["kernel"] == "reference"]
    share = 1 - sum(layer["ops"] or 0 for layer in plain) / sum(layer["ops"] or 0 for layer in layers)
    print(f"| `{name}` | {share:.3%} |", ", ".join(sorted({layer["op"] for layer in plain})), "|")
    assert share > 0.995


@pytest.mark.full
def test_no_inner_loop_spills():
    table = subprocess.run([ROOT / "scripts/simulate-kernels", FOLDER], capture_output=True, text=True, check=True)
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.stdout.splitlines())
    assert {row[header.index("Spills")] for row in rows} == {"0"}


def test_an_arm_host_is_sent_the_arm_command(boards, tmp_path):
    """The board's tar puts the emulator in front of what it unpacked."""
    command = shutil.copy(BUILD / "lamina", tmp_path)
    (tmp_path / "aarch64").symlink_to(FOLDER)
    emulator = write_program(tmp_path / "emulator", f'exec {shutil.which("qemu-aarch64")} -cpu cortex-a53 ./sent "$@"')
    boards.add(
        boards.add_machine("aarch64"), tar=f'PATH=/usr/bin:/bin; tar "$@" && mv lamina sent && cp {emulator} lamina'
    )
    model = Subject("mlperf_vww_96_int8.tflite").model.path
    arguments = [command, "profile", model, "--runs=1", "--warmup=0", "--threads=1", "--host=aarch64", "--format=json"]
    result = subprocess.run(arguments, env=boards.environment, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)["device"].endswith(", cortex-a53")
