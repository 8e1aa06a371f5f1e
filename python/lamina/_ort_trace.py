"""The profile of `SessionOptions.enable_profiling`, in ONNX Runtime's layout."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._core import Session

_MOST_EVENTS = 1_000_000  # as in ONNX Runtime


class Trace:
    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._start = time.perf_counter()

    def record(self, session: Session, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
        start_us = self._now_us()
        outputs = session.run(inputs)
        run_us, at_us, plan = self._now_us() - start_us, start_us, session.plan()
        if plan and len(self._events) < _MOST_EVENTS:
            for index, step in enumerate(plan["steps"]):
                details = {"op_name": step["op"], "provider": "CPUExecutionProvider", "node_index": str(index)}
                self._add("Node", f"{step['name']}_kernel_time", at_us, step["time_us"], details)
                at_us += step["time_us"]
            self._add("Session", "model_run", start_us, run_us, {})
        return outputs

    def save(self, prefix: str) -> str:
        import json

        path = Path(f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{time.time_ns() % 10**9:09}.json")
        partial = path.with_suffix(".partial")
        partial.write_text("[\n" + ",\n".join(map(json.dumps, self._events)) + "\n]\n")
        return str(partial.replace(path))

    def _now_us(self) -> float:
        return 1e6 * (time.perf_counter() - self._start)

    def _add(self, category: str, name: str, start_us: float, time_us: float, details: dict[str, str]) -> None:
        place = {"cat": category, "pid": os.getpid(), "tid": threading.get_native_id()}
        span = {"dur": round(time_us, 3), "ts": round(start_us, 3), "ph": "X"}
        self._events.append({**place, **span, "name": name, "args": details})
