"""Each allocation in turn fails, from loading to the end of a run."""

import subprocess

import pytest
from fuzz_seeds import onnx_seeds, tflite_seeds, write_seeds

from support import BUILD

PARTS = 8


@pytest.mark.parametrize("part", [0, *(pytest.param(part, marks=pytest.mark.full) for part in range(1, PARTS))])
@pytest.mark.parametrize("seeds", [onnx_seeds, tflite_seeds])
def test_a_failed_allocation_is_an_error(seeds, part, tmp_path):
    paths = write_seeds(tmp_path, dict(list(seeds().items())[part::PARTS]))
    result = subprocess.run([BUILD / "tests/fail_allocations", *paths], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    counts, endings = zip(*map(str.split, result.stdout.splitlines()), strict=True)
    assert len(counts) == len(paths)
    assert min(map(int, counts)) > 20, "the allocators are not intercepted"
    assert endings.count("ran") >= 0.9 * len(paths)
