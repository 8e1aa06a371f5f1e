"""The benchmark's networks, and the race against other engines. Outputs are judged by the tests' own code."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
