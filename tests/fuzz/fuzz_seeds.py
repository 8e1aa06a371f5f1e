"""fuzz_seeds.py FOLDER: writes small valid files to FOLDER/onnx, FOLDER/tflite and FOLDER/npy."""

import io
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import numpy_helper

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / folder) for folder in ("", "onnx_format", "tflite")]
LARGEST = 16384


def onnx_seeds():
    from onnx_cases import CASES

    return {name: model.SerializeToString() for name, (model, _) in CASES.items()}


def operator_seeds():
    """ONNX's node tests, with each input but the first made a constant, as in real models."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    seeds = {}
    for case in cases:
        graph, values = case.model.graph, case.data_sets[0][0]
        if "_expanded" not in case.name and all(isinstance(value, np.ndarray | np.generic) for value in values):
            for port, value in zip(graph.input[1:], values[1:], strict=False):
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
            del graph.input[1:]
            seeds[case.name] = case.model.SerializeToString()
    return seeds


def tflite_seeds():
    from test_tflite_builtins import make_model, parameters

    return {case.id: make_model(*case.values)[0] for case in parameters()}


def npy_seeds():
    seeds = {}
    for index, dtype in enumerate(["<f4", ">f8", "<f2", "|u1", ">i2", "<i8", "|b1"]):
        array = np.arange(24).reshape([(24,), (2, 3, 4), (1, 4, 6)][index % 3]).astype(dtype, order="CF"[index % 2])
        stream = io.BytesIO()
        np.lib.format.write_array(stream, array, (1 + index % 3, 0))
        seeds[str(index)] = stream.getvalue()
    return seeds


def write_seeds(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    return [path for name, seed in seeds.items() if len(seed) <= LARGEST and (path := folder / name).write_bytes(seed)]


if __name__ == "__main__":
    root = Path(sys.argv[1])
    write_seeds(root / "onnx", onnx_seeds() | operator_seeds())
    write_seeds(root / "tflite", tflite_seeds())
    write_seeds(root / "npy", npy_seeds())
