import itertools
import json
from pathlib import Path
from typing import NamedTuple

import pytest
from small_networks import save_examples

from support.onnx_models import model_source


class Quantised(NamedTuple):
    path: Path
    summary: dict | None
    stderr: str


@pytest.fixture
def quantise(cli, tmp_path):
    """quantise(model, examples, "--per-tensor") takes a ModelProto or a TFLite file's bytes, and a list of arrays."""
    numbers = itertools.count()

    def run(model, examples, *flags, status=0, **options):
        folder = tmp_path / f"run{next(numbers)}"
        suffix = ".tflite" if isinstance(model, bytes) else ".onnx"
        save_examples(folder / "examples", examples)
        source, output = folder / f"float{suffix}", folder / f"int8{suffix}"
        source.write_bytes(model_source(model))
        arguments = [source, "--calib", folder / "examples", "-o", output, "--threads", 1, "--format", "json", *flags]
        result = cli("quantize", *arguments, status=status, **options)
        assert {path.name for path in folder.iterdir()} - {"examples", source.name} == (
            set() if status else {output.name}
        )
        return Quantised(output, None if status else json.loads(result.stdout), result.stderr)

    return run
