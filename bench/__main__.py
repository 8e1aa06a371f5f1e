"""Races Lamina against ONNX Runtime, OpenVINO and LiteRT, and prints a Markdown table."""

import argparse
import multiprocessing
import re
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from support import CORPUS
from support.judge import ModelFile

from .engines import LAMINA, Engine, Settings, field
from .networks import FOLDER, make_networks
from .race import Result, first_result, make_feed, race, reason

CORPUS_SUITE = [
    "tf2_mobilenet_v2_1.0_224_ptq",
    "ssd_mobilenet_v1_coco_quant_metadata",
    "yolov5n_int8",
    "yolov8n_full_int8",
    "yolov5n_fp16",
    "yolov5s_focus_320_hybrid",
]
STARTS = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="model files, or folders of them, to race instead of the suite")
    add("-k", "--only", default="", metavar="REGEX", help="only the models whose file name matches")
    add("--all", action="store_true", help="also every other model in $LAMINA_CORPUS/models")
    add("--networks", type=Path, default=FOLDER, metavar="DIR", help="where the generated networks are kept")
    add("--threads", type=int, default=1)
    add("--seconds", type=float, default=4, help="per model (default: %(default)s)")
    add(
        "--precision", choices=["default", "strict", "fast"], default="default", help="fast also lets OpenVINO use bf16"
    )
    add("--isa", help="cap Lamina's instruction set; avx2 caps OpenVINO too, and races it alone")
    add("--fuse", choices=["all", "ops", "none"], default="all")
    add("--batch", type=int, default=Settings.batch, help="where a model leaves it free (default: %(default)s)")
    add("--side", type=int, default=Settings.side, help="of an image, where that is free (default: %(default)s)")
    add("--baseline", type=Path, metavar="BUILD", help="race another build folder of Lamina instead of the peers")
    add("--no-check", action="store_true", help="do not compare the outputs")
    add("--startup", action="store_true", help="time from file to first result, and memory added, in fresh processes")
    return parser.parse_args()


def models_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in LAMINA.suffixes)


def choose_models(arguments: argparse.Namespace) -> list[Path]:
    paths = [path for given in arguments.files for path in (models_in(given) if given.is_dir() else [given])]
    if not arguments.files:
        paths = isolated("fork", make_networks, arguments.networks)
        if CORPUS:
            paths += [CORPUS / "models" / f"{name}.tflite" for name in CORPUS_SUITE]
            paths += [path for path in models_in(CORPUS / "models") if arguments.all and path not in paths]
        else:
            print("LAMINA_CORPUS is not set, so only the generated networks are raced", file=sys.stderr)
    return [path for path in paths if re.search(arguments.only, path.name)]


def isolated(method: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls it in another process, so that an engine's crash, threads and memory end with the call."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(function, *arguments).result()


def crashes(path: Path, engine: Engine, settings: Settings) -> bool:
    try:
        isolated("fork", race, path, (engine,), settings, 0, False)
    except BrokenProcessPool:
        return True
    return False


def race_survivors(path: Path, engines: tuple[Engine, ...], settings: Settings, seconds: float, check: bool) -> Result:
    """An engine that crashes on the file counts as refusing it."""
    try:
        return isolated("fork", race, path, engines, settings, seconds, check)
    except BrokenProcessPool:
        crashed = [engine for engine in engines if crashes(path, engine, settings)]
    result = isolated("fork", race, path, tuple(e for e in engines if e not in crashed), settings, seconds, check)
    result.refusals |= {engine.name: "it crashed" for engine in crashed}
    return result


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def time_cell(result: Result, name: str) -> str:
    if name not in result.seconds:
        return "refused" if name in result.refusals else ""
    error = f" ({result.errors[name]:.1g})" if name in result.errors else ""
    return f"{1e3 * np.median(result.seconds[name]):.3g}{error}"


def speed_table(
    paths: list[Path], engines: tuple[Engine, ...], settings: Settings, seconds: float, check: bool
) -> bool:
    """Returns whether Lamina ran every model, and rightly."""
    print("Median ms, and in brackets the largest relative error against the format's own engine, run exactly.\n")
    print_header("Model", "Kind", *(engine.name for engine in engines), "Speed-up", "Quartiles")
    notes, speedups, sound = [], {"int8": [], "float": []}, True
    for path in paths:
        try:
            result = race_survivors(path, engines, settings, seconds, check)
        except Exception as error:
            notes.append(f"{path.name} could not be raced: {reason(error)}")
            sound = False
            continue
        figures = ["", ""]
        if (ratios := result.ratios()) is not None:
            low, median, high = np.percentile(ratios, [25, 50, 75])
            speedups["int8" if result.kind == "int8" else "float"].append(median)
            figures = [f"{median:.2f}x" + " WRONG" * bool(result.wrong), f"{low:.2f} to {high:.2f}"]
        print_row(path.name, result.kind, *(time_cell(result, engine.name) for engine in engines), *figures)
        notes += [f"{name} refused {path.name}: {why}" for name, why in result.refusals.items()]
        notes += [f"Lamina is wrong on {path.name}: {what}" for what in result.wrong]
        sound &= not result.wrong and LAMINA.name not in result.refusals
    print()
    for kind, values in speedups.items():
        if values:
            print(f"- Geometric mean of {len(values)} {kind} models: **{statistics.geometric_mean(values):.2f}x**")
    for note in notes:
        print("-", note)
    return sound


def startup_table(paths: list[Path], engines: tuple[Engine, ...], settings: Settings) -> None:
    print(f"From the file to the first result, and the peak memory added: medians of {STARTS} fresh processes.\n")
    print_header("Model", *(engine.name for engine in engines))

    def cell(model: ModelFile, engine: Engine) -> str:
        try:
            starts = [
                isolated("spawn", first_result, model, make_feed(model, settings), engine, settings)
                for _ in range(STARTS)
            ]
        except Exception:
            return "refused"
        seconds, added = np.median(starts, 0)
        return f"{1e3 * seconds:.0f} ms, {added / 2**20:.0f} MiB"

    for model in map(ModelFile, paths):
        print_row(model.path.name, *(cell(model, e) if model.path.suffix in e.suffixes else "" for e in engines))


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(**{option.name: getattr(arguments, option.name) for option in fields(Settings)})
    paths, engines = choose_models(arguments), field(settings)
    if not paths:
        sys.exit("no model matches")
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "Unnamed processor"
    versions = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "openvino", "ai-edge-litert"))
    print(f"{processor}; threads: {settings.threads}; precision: {settings.precision}; {versions}.")
    if arguments.startup:
        startup_table(paths, engines, settings)
        return 0
    return 0 if speed_table(paths, engines, settings, arguments.seconds, not arguments.no_check) else 1


if __name__ == "__main__":
    sys.exit(main())
