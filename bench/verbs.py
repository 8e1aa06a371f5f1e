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
from PIL import Image

from support import BUILD, CORPUS

from .engines import LAMINA

REPEATS = 3
CAMERA_SIZE = (4032, 3024)
MODELS = (("Small", "mobilenet_v1_0.25_224_float.tflite", "signed"), ("Large", "yolox_nano.onnx", "yolox"))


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


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(target.absolute())


def calls(model: Path, preset: str, photos: Path, folder: Path) -> dict[str, tuple[list[object], dict[str, object]]]:
    """Each verb's operands and options."""
    report, head = folder / "report.json", folder / f"head{model.suffix}"
    command("profile", model, runs=5, fuse="none", output=report)
    sums = [layer for layer in LAMINA.load().show(report).to_dict()["layers"] if layer["macs"]]
    middle = sums[2]["name"]
    labelled = folder / "labelled"
    for index, photo in enumerate(sorted(photos.iterdir())):  # with a label for a classifier, and one for a detector
        link(labelled / f"{index}_.jpg", photo)
        (labelled / f"{index}_.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    seeing = {"preprocess": preset, "threads": 1}
    return {
        "run": ([model, photos], seeing),
        "profile": ([model], {"runs": 20, "threads": 1}),
        "inspect": ([model], {}),
        "quantize": ([model], {"calib": photos, "output": folder / f"int8{model.suffix}", **seeing}),
        "eval": ([model], {"data": labelled, **seeing}),
        "eval --against": ([model], {"data": photos, "against": model, **seeing}),
        "estimate": ([model], {"target": "kl720"}),
        "cut": ([model], {"outputs": middle, "output": head}),
        "show": ([report], {}),
        "compare": ([report, report], {}),
        "tune": ([model], {"budget": 1, "threads": 1}),  # last, so that the others run untuned
    }


def session_rows(model: Path) -> dict[str, list[float]]:
    """As the C API times them, and as Python sees them."""
    lamina = LAMINA.load()
    session = lamina.InferenceSession(model, threads=1)
    feed = {port.name: np.zeros(port.shape, np.float32) for port in session.get_inputs()}
    profiles = [lamina.profile(model, threads=1, runs=30).to_dict() for _ in range(REPEATS)]
    return {
        "Open and run once (C)": [
            statistics.median(profile["load_us"] + profile["first_run_us"] for profile in profiles) / 1e3,
            median_ms(lambda: lamina.InferenceSession(model, threads=1).run(None, feed)),
        ],
        "A later run (C)": [
            statistics.median(profile["total_us"] for profile in profiles) / 1e3,
            median_ms(partial(session.run, None, feed), 100),
        ],
    }


def verb_rows(model: Path, preset: str, folder: Path) -> dict[str, list[float]]:
    rows = session_rows(model)
    for title, (operands, options) in calls(model, preset, CORPUS / "images/coco/calib", folder).items():
        verb = title.split()[0]
        functions = partial(command, verb), getattr(LAMINA.load(), "evaluate" if verb == "eval" else verb)
        repeats = 1 if verb in ("quantize", "tune") else REPEATS
        rows[f"`{title}`"] = [median_ms(partial(function, *operands, **options), repeats) for function in functions]
    return rows


def photo_folders(folder: Path) -> dict[str, Path]:
    """COCO's photos as they are, and enlarged with a sensor's noise, which is what makes a JPEG slow to decode."""
    photos = sorted((CORPUS / "images/coco/calib").iterdir())
    for index in range(500):
        link(folder / f"web/{index}.jpg", photos[index % len(photos)])
    for index, photo in enumerate(photos[:4]):
        pixels = np.int16(Image.open(photo).convert("RGB").resize(CAMERA_SIZE, Image.Resampling.BILINEAR))
        pixels += np.random.default_rng(index).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
        Image.fromarray(np.uint8(pixels.clip(0, 255))).save(folder / f"{index}.jpg", quality=92)
    for index in range(32):
        link(folder / f"camera/{index}.jpg", folder / f"{index % 4}.jpg")
    return {"500 of 0.3 megapixels": folder / "web", "32 of 12 megapixels": folder / "camera"}


def photo_row(model: Path, preset: str, photos: Path) -> list[float]:
    """For each photo: Pillow's decoding at the size that Lamina asks for, the model, and `run` as a whole."""
    files = sorted(photos.iterdir())
    profile = LAMINA.load().profile(model, threads=1, runs=30).to_dict()
    side = 2 * max(map(int, profile["inputs"][0]["shape"].split("x")))

    def decode() -> None:
        for file in files:
            with Image.open(file) as photo:
                photo.draft("RGB", (side, side))
                photo.load()

    runs = [partial(command, "run", model, photos, preprocess=preset, threads=threads) for threads in (1, 2)]
    decoding, *whole = (median_ms(function, 1) / len(files) for function in (decode, *runs))
    return [decoding, profile["total_us"] / 1e3, *whole]


def print_table(headings: list[str], rows: dict[str, list[float]]) -> None:
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for title, times in rows.items():
        print("|", " | ".join([title, *(f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}" for ms in times)]), "|")
    print()


def main() -> None:
    verbs: dict[str, list[float]] = {}
    photos = {}
    with tempfile.TemporaryDirectory() as temporary:
        folders = photo_folders(Path(temporary))
        for size, name, preset in MODELS:
            folder, model = Path(temporary, size), CORPUS / "models" / name
            folder.mkdir()
            os.environ["XDG_CACHE_HOME"] = str(folder)
            for title, path in folders.items():
                photos[f"{size}, {title}"] = photo_row(model, preset, path)
            for title, times in verb_rows(model, preset, folder).items():
                verbs.setdefault(title, []).extend(times)
    print_table(["ms", "Small: command", "Python", "Large: command", "Python"], verbs)
    print_table(["ms for each photo", "Decoding", "The model", "`run`, one thread", "Two"], photos)


if __name__ == "__main__":
    main()
