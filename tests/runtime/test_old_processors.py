"""Newer x86 instructions stay behind their run-time checks."""

import json
import platform
import shutil
import subprocess

import numpy as np
import pytest

from support import BUILD, single_node


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64")
@pytest.mark.parametrize(("processor", "isa"), [("core2duo", "portable"), ("Haswell", "avx2")])
def test_the_command_runs_on(processor, isa, tmp_path):
    model = tmp_path / "model.onnx"
    weights = {"w": np.ones((8, 8, 3, 3), np.float32)}
    model.write_bytes(single_node("Conv", {"x": (np.float32, [1, 8, 9, 9])}, weights).SerializeToString())
    network = [model, "--threads", "1", "--runs", "1", "--warmup", "0", "--format", "json"]
    command = ["qemu-x86_64", "-cpu", processor, BUILD / "lamina", "profile", *network]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert isa in report["device"]
