"""The CUDA path without a card: the real NVRTC compiles each kernel, and a simulated driver runs it."""

import contextlib
import ctypes
import json
import re
import subprocess
import sys

import onnx
import pytest
from gpu_checks import NETWORKS, network, normal, small_network, toolkit_headers
from onnx.helper import make_node as node

from support import ROOT, make_model, single_node

CHECK_DECLARATIONS = """
#define CONSTANT(name, value) _Static_assert(name == (value), #name);
#define FUNCTION(result, name, parameters) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
"""


def check_declarations(header, includes, uses, *flags):
    """Only the header's lists are taken, so that its types are the vendor's."""
    lists = re.sub(r"^typedef .*|^#pragma once", "", (ROOT / "src/gpu/driver" / header).read_text(), flags=re.M)
    source = "\n".join([includes, lists, CHECK_DECLARATIONS, uses])
    subprocess.run(["gcc", "-fsyntax-only", "-w", *flags, "-x", "c", "-"], input=source, text=True, check=True)


def test_cuda_declarations_are_the_toolkits():
    uses = "LM_CUDA_CONSTANTS(CONSTANT) LM_CUDA_FUNCTIONS(FUNCTION) LM_NVRTC_FUNCTIONS(FUNCTION)"
    check_declarations("cuda_api.h", "#include <cuda.h>\n#include <nvrtc.h>", uses, f"-I{toolkit_headers()}")


def test_opencl_declarations_are_the_standards(opencl):
    uses = "LM_OPENCL_CONSTANTS(CONSTANT) LM_OPENCL_FUNCTIONS(FUNCTION)"
    check_declarations("opencl_api.h", "#include <CL/cl.h>", uses, "-DCL_TARGET_OPENCL_VERSION=120")


def test_the_real_driver_exports_each_function():
    stub = toolkit_headers().parent / "lib64/stubs/libcuda.so"
    names = re.findall(r"X\(unsigned, (cu\w+)", (ROOT / "src/gpu/driver/cuda_api.h").read_text())
    assert names and [name for name in names if not hasattr(ctypes.CDLL(stub), name)] == []


def kernels_of(environment, statement):
    """Runs a check of gpu_checks in a process of its own. The driver reports misuse and leaks on standard error."""
    script = f"from gpu_checks import *\nprint(*(step['kernel'] for step in {statement}))"
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(("precision", "method"), [("default", "/split"), ("fast", "/tensor")])
def test_results(simulated_cuda, precision, method):
    assert method in kernels_of(simulated_cuda, f"check_on('cuda', *small_network(), precision='{precision}')")


@pytest.mark.full
@pytest.mark.parametrize("precision", ["fast", "default"])
@pytest.mark.parametrize("name", ["resnet18", *NETWORKS[:3]])
def test_results_of_networks(simulated_cuda, name, precision):
    kernels_of(simulated_cuda, f"check_on('cuda', *network('{name}', 32), precision='{precision}')")


@pytest.fixture
def lamina_on_cuda(cli, simulated_cuda, tmp_path):
    def run(verb, *arguments, model=None, status=0, **card):
        onnx.save(model or small_network()[0], tmp_path / "model.onnx")
        environment = simulated_cuda | {f"SIMULATED_{name.upper()}": str(value) for name, value in card.items()}
        options = ("--device", "cuda", "--format", "json", *arguments)
        result = cli(verb, tmp_path / "model.onnx", *options, env=environment, status=status)
        assert ": not " not in result.stderr
        return result.stderr if status else json.loads(result.stdout)

    return run


ONCE = ("--runs", 1, "--warmup", 0)


@pytest.mark.parametrize(
    ("name", "precision"), list(zip(NETWORKS, ["default", "fast", "fast", "default"], strict=True))
)
def test_nvrtc_compiles_every_kernel(lamina_on_cuda, name, precision):
    report = lamina_on_cuda("profile", *ONCE, "--precision", precision, model=network(name)[0], idle=1, units=46)
    assert all(layer["unit"] == "gpu" and layer["time_us"] is not None for layer in report["layers"])


def test_a_card_newer_than_nvrtc_gets_ptx_and_small_groups_are_obeyed(lamina_on_cuda):
    assert lamina_on_cuda("profile", *ONCE, "--precision", "fast", sm=990, threads=32, idle=1)["device"] == "Simulated"


UNHURRIED = ("--budget", 10000)


@pytest.mark.full
def test_every_tiling_that_tuning_tries_is_right(lamina_on_cuda):
    weights, feed = {"w": normal(35, 20, 3, 3) / 13, "b": normal(35)}, {"x": normal(1, 9, 7, 20)}
    nodes = [node("Tanh", ["x"], ["a"]), node("Transpose", ["a"], ["c"], perm=[0, 3, 1, 2])]
    model = make_model([*nodes, node("Conv", ["c", "w", "b"], ["y"], pads=[1] * 4)], feed, ["y"], weights)
    for precision in ("default", "fast"):
        report = json.dumps(lamina_on_cuda("tune", *UNHURRIED, "--precision", precision, model=model))
        assert int(re.search(r"(\d+) tried", report)[1]) >= 100
        assert "wrong results" not in report


def test_tuning_drops_kernels_that_are_fast_and_wrong(lamina_on_cuda):
    """The first two kernels loaded are the untuned one, for the session and for the search."""
    report = json.dumps(lamina_on_cuda("tune", *UNHURRIED, model=single_node("Neg", {"x": normal(999)}), faulty=2))
    assert "0 tried, 0 kept" in report
    assert "3 variants gave wrong results" in report


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ({"sm": 0}, "there is no CUDA device"),
        ({"sm": 20}, "no longer compiles for"),
        ({"memory": 9000}, "out of memory"),
    ],
)
def test_errors_name_their_cause(lamina_on_cuda, card, message):
    assert message in lamina_on_cuda("profile", *ONCE, status=1, **card)


def test_without_a_driver(cli):
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("there is a driver")
    assert "NVIDIA's driver is not installed" in cli("profile", "zoo:mobilenet_v2", "--device", "cuda", status=1).stderr
