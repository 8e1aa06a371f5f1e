"""Times every verb on a small input and on one about ten times as large: python -m bench.verbs

Needs LAMINA_CORPUS. `profile` makes 20 runs, and `tune` has a budget of one second.
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from support import BUILD, CORPUS

from .engines import LAMINA

REPEATS = 3
MODELS = ("mobilenet_v1_0.25_224_float.tflite", "yolox_nano.onnx")
PRESETS = ("signed", "yolox")


def median_ms(function: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def command(verb: str, *operands: object, **options: object) -> None:
    flags = [f"--{name}={value}" for name, value in options.items()]
    subprocess.run([BUILD / "lamina", verb, *map(str, operands), *flags], check=True, capture_output=True)


def calls(model: Path, preset: str, photos: Path, folder: Path) -> dict[str, tuple[list[object], dict[str, object]]]:
    """Each verb's operands and options."""
    report, head = folder / "report.json", folder / f"head{model.suffix}"
    command("profile", model, runs=5, fuse="none", output=report)
    sums = [layer for layer in LAMINA.load().show(report).to_dict()["layers"] if layer["macs"]]
    middle = sums[2]["name"]
    seeing = {"preprocess": preset, "threads": 1}
    return {
        "run": ([model, photos], seeing),
        "profile": ([model], {"runs": 20, "threads": 1}),
        "inspect": ([model], {}),
        "tune": ([model], {"budget": 1, "threads": 1}),
        "quantize": ([model], {"calib": photos, "output": folder / f"int8{model.suffix}", "preprocess": preset}),
        "eval": ([model], {"data": photos, "against": model, **seeing}),
        "estimate": ([model], {"target": "kl720"}),
        "cut": ([model], {"outputs": middle, "output": head}),
        "show": ([report], {}),
        "compare": ([report, report], {}),
    }


def session_row(model: Path) -> list[float]:
    """One run, as the C API times it and as Python sees it."""
    lamina = LAMINA.load()
    session = lamina.InferenceSession(model, threads=1)
    feed = {port.name: np.zeros(port.shape, np.float32) for port in session.get_inputs()}
    in_c = lamina.profile(model, threads=1, runs=100).to_dict()["total_us"] / 1e3
    return [in_c, median_ms(partial(session.run, None, feed), 100)]


def main() -> None:
    rows: dict[str, list[float | None]] = {}
    for name, preset in zip(MODELS, PRESETS, strict=True):
        with tempfile.TemporaryDirectory() as temporary:
            folder, model = Path(temporary), CORPUS / "models" / name
            os.environ["XDG_CACHE_HOME"] = temporary
            photos = CORPUS / "images/coco/calib"
            rows.setdefault("a session's run (C, Python)", []).extend(session_row(model))
            for verb, (operands, options) in calls(model, preset, photos, folder).items():
                function = getattr(LAMINA.load(), "evaluate" if verb == "eval" else verb, None)
                repeats = 1 if verb in ("quantize", "tune") else REPEATS
                rows.setdefault(f"`{verb}`", []).extend(
                    [
                        median_ms(partial(command, verb, *operands, **options), repeats),
                        function and median_ms(partial(function, *operands, **options), repeats),
                    ]
                )
    print("| ms | Small: command | Python | Large: command | Python |\n|---|---|---|---|---|")
    for verb, times in rows.items():
        cells = ["" if ms is None else f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}" for ms in times]
        print("|", " | ".join([verb, *cells]), "|")


if __name__ == "__main__":
    main()
