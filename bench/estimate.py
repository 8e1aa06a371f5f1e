"""Times `lamina estimate` against Arm's Vela, each as a whole process: python -m bench.estimate MODEL.tflite..."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support import BUILD

ROUNDS, RUNS_PER_ROUND = 3, 15


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def race(model: Path, folder: str) -> None:
    """The two take turns, so that a change in the machine's load reaches both."""
    ours, theirs = [], []
    vela = [sys.executable, "-m", "ethosu.vela", "--accelerator-config", "ethos-u55-256", "--output-dir", folder]
    for _ in range(ROUNDS):
        theirs.append(seconds(*vela, model))
        ours += [seconds(BUILD / "lamina", "estimate", model, "--target", "ethos-u55") for _ in range(RUNS_PER_ROUND)]
    own, other = statistics.median(ours), statistics.median(theirs)
    print(f"{model.name:48}{1e3 * own:6.2f} ms  Vela {1e3 * other:6.0f} ms  1/{other / own:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:]:
            race(Path(name), scratch)
