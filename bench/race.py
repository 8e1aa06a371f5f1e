"""Measures the engines on one model: steady speed in interleaved turns, or the cost of a first result."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from support.judge import ModelFile, Port
from support.pictures import nudge, synthetic_picture

from .engines import LAMINA, Engine, Feed, Run, Settings

TURN_SECONDS = 0.02
MIN_TURNS = 5
SPIN_SECONDS = 0.1  # longer than any engine's idle workers spin


@dataclass
class Result:
    """Times and errors are by engine name. An engine that refused the file has a note instead."""

    kind: str
    seconds: dict[str, list[float]] = field(default_factory=dict)  # per run, in each turn
    errors: dict[str, float] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    wrong: list[str] = field(default_factory=list)

    def ratios(self) -> np.ndarray | None:
        """The fastest rival's time over Lamina's, turn by turn."""
        rivals = [times for name, times in self.seconds.items() if name != LAMINA.name]
        if not rivals or LAMINA.name not in self.seconds:
            return None
        return np.divide(min(rivals, key=np.median), self.seconds[LAMINA.name])


def _input_for(port: Port, settings: Settings, nudged: bool) -> np.ndarray:
    shape = [
        extent if extent > 0 else settings.side if axis else settings.batch for axis, extent in enumerate(port.shape)
    ]
    if len(shape) != 4 or min(shape[1], shape[3]) > 3:
        return np.random.default_rng(0).uniform(0, 2, shape).astype(port.dtype)
    channels_last = shape[3] <= 3
    height, width, channels = shape[1:] if channels_last else (*shape[2:], shape[1])
    picture = synthetic_picture(height, width, seed=100)
    picture = (nudge(picture) if nudged else picture)[..., :channels]
    values = picture / 255 if port.dtype.kind == "f" else picture.astype(int) - 128 * (port.dtype == np.int8)
    return np.broadcast_to(values if channels_last else values.transpose(2, 0, 1), shape).astype(port.dtype, order="C")


def make_feed(model: ModelFile, settings: Settings, nudged: bool = False) -> Feed:
    return [_input_for(port, settings, nudged) for port in model.inputs]


def time_turn(run: Run, settings: Settings) -> float:
    """Seconds per run. The first run of a turn only refills the caches and wakes the workers."""
    if settings.threads != 1:
        time.sleep(SPIN_SECONDS)
    run()
    start, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS or not runs:
        run()
        runs += 1
    return elapsed / runs


def _open_fastest(engine: Engine, model: ModelFile, feed: Feed, settings: Settings) -> Run:
    runs = [variant(engine.load(), model, feed, settings) for variant in engine.variants]
    trials = [[time_turn(run, settings) for run in runs] for _ in range(3 if len(runs) > 1 else 1)]
    return runs[np.median(trials, 0).argmin()]


def reason(error: Exception) -> str:
    """The message, less the lines that only say where it was thrown."""
    lines = [line for line in str(error).splitlines() if line.strip() and not re.match("Exception from|Check '", line)]
    return " ".join(lines)[:160] or type(error).__name__


def _check(result: Result, model: ModelFile, feed: Feed, runs: dict[str, Run], settings: Settings) -> None:
    expected = [model.oracle(feed)]
    for name, run in runs.items():
        result.errors[name] = model.errors([run()], expected).max()
    if LAMINA.name in runs and settings.precision != "fast":
        verdicts = model.judge([runs[LAMINA.name]()], [feed], [make_feed(model, settings, nudged=True)])
        result.wrong = [f"{v.part} is off by {v.error:.2g}, over {v.limit:.2g}" for v in verdicts if not v.passed]


def race(path: Path, engines: tuple[Engine, ...], settings: Settings, seconds: float, check: bool) -> Result:
    model = ModelFile(path)
    feed, result, runs = make_feed(model, settings), Result(model.kind), {}
    for engine in engines:
        try:
            if path.suffix in engine.suffixes:
                runs[engine.name] = _open_fastest(engine, model, feed, settings)
        except Exception as error:
            result.refusals[engine.name] = reason(error)
    end, turns = time.perf_counter() + seconds, 0
    while runs and (turns < MIN_TURNS or time.perf_counter() < end):
        for name, run in runs.items():
            result.seconds.setdefault(name, []).append(time_turn(run, settings))
        turns += 1
    if check:
        _check(result, model, feed, runs, settings)
    return result


def _resident_bytes(key: str) -> int:
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def first_result(model: ModelFile, feed: Feed, engine: Engine, settings: Settings) -> tuple[float, int]:
    """Seconds from the file to the first outputs, and the peak memory added. Call it in a fresh process."""
    module = engine.load()
    before, start = _resident_bytes("VmRSS"), time.perf_counter()
    engine.variants[0](module, model, feed, settings)()
    return time.perf_counter() - start, _resident_bytes("VmHWM") - before
