"""What profiling costs: the per-layer timers, and reading a large ONNX Runtime profile beside Jansson alone."""

import argparse
import ctypes
import ctypes.util
import json
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

PROFILE_BYTES = 100e6


def timer_overhead(lamina: Path, model: str) -> float:
    """In percent: the median over five profiles, each of which alternates runs with and without timers."""
    command = [str(lamina), "profile", model, "--threads", "1", "--runs", "200", "--format", "json"]
    reports = [json.loads(subprocess.check_output(command)) for _ in range(5)]
    return statistics.median(100 * (report["timed_total_us"] / report["total_us"] - 1) for report in reports)


def large_profile(folder: str) -> Path:
    """ONNX Runtime's own profile of a chain of 200 nodes, run until the file is large enough."""
    nodes = [onnx.helper.make_node("Softplus", [f"t{i}"], [f"t{i + 1}"], f"/block.{i}/act") for i in range(200)]
    ports = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 8])] for name in ("t0", "t200")]
    graph = onnx.helper.make_graph(nodes, "chain", *ports)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix, options.intra_op_num_threads = True, f"{folder}/ort", 1

    def profile(runs: int) -> Path:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        for _ in range(runs):
            session.run(None, {"t0": np.zeros((1, 8), np.float32)})
        return Path(session.end_profiling())

    return profile(int(PROFILE_BYTES / profile(10).stat().st_size * 10) + 1)


def jansson_seconds(path: Path) -> float:
    jansson = ctypes.CDLL(ctypes.util.find_library("jansson"))
    jansson.json_loadb.restype = ctypes.c_void_p
    text = path.read_bytes()
    start = time.process_time()
    if not jansson.json_loadb(text, ctypes.c_size_t(len(text)), ctypes.c_size_t(0), None):
        raise SystemExit(f"Jansson refused {path}")
    return time.process_time() - start


def lamina_seconds(lamina: Path, path: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([lamina, "show", path], stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["timers", "reading"])
    parser.add_argument("--lamina", type=Path, default=Path("build/lamina"))
    parser.add_argument("--model", default="zoo:mobilenet_v2")
    arguments = parser.parse_args()
    if arguments.what == "timers":
        print(f"{arguments.model}: the timers add {timer_overhead(arguments.lamina, arguments.model):.2f}%")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = large_profile(folder)
        ours, theirs = lamina_seconds(arguments.lamina, path), jansson_seconds(path)
        size = path.stat().st_size / 1e6
        print(f"{size:.0f} MB in CPU time: lamina show {ours:.2f} s, Jansson {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
