"""Each engine at its best settings, as a function from the caller's arrays to the caller's arrays."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np

from support import BUILD
from support.judge import ModelFile

Feed = list[np.ndarray]
Run = Callable[[], list[np.ndarray]]


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    precision: str = "default"
    isa: str | None = None
    fuse: str = "all"
    baseline: Path | None = None
    batch: int = 1  # these two are for free dimensions
    side: int = 320


@dataclass(frozen=True)
class Engine:
    name: str
    suffixes: tuple[str, ...]
    load: Callable[[], ModuleType]
    # Ways to open a model, of which the race keeps the fastest.
    variants: tuple[Callable[[ModuleType, ModelFile, Feed, Settings], Run], ...]


@cache
def _import_lamina(name: str, build: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, build / "python/lamina/__init__.py")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_openvino() -> ModuleType:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    sys.modules["openvino_telemetry"] = None  # older releases ignore the variable, but run without this package
    return importlib.import_module("openvino")


def _by_name(model: ModelFile, feed: Feed) -> dict[str, np.ndarray]:
    return {port.name: value for port, value in zip(model.inputs, feed, strict=True)}


def _open_lamina(lamina: ModuleType, model: ModelFile, feed: Feed, settings: Settings) -> Run:
    session = lamina.InferenceSession(
        model.path, threads=settings.threads, precision=settings.precision, isa=settings.isa, fuse=settings.fuse
    )
    return partial(session.run, None, _by_name(model, feed))


def _open_ort(ort: ModuleType, model: ModelFile, feed: Feed, settings: Settings) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.log_severity_level = 3
    session = ort.InferenceSession(model.path, options, ["CPUExecutionProvider"])
    return partial(session.run, None, _by_name(model, feed))


def _open_openvino(openvino: ModuleType, model: ModelFile, feed: Feed, settings: Settings) -> Run:
    if settings.isa == "avx2":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # read once, when its first model is compiled
    core = openvino.Core()
    network = core.read_model(model.path)
    if network.is_dynamic():
        network.reshape({index: list(value.shape) for index, value in enumerate(feed)})
    # Pinning would bind the thread that the other engines share.
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": settings.threads, "ENABLE_CPU_PINNING": False}
    if model.kind != "int8" and settings.precision != "fast":
        config["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(network, "CPU", config).create_infer_request()
    return lambda: list(request.infer(feed, share_inputs=True, share_outputs=True).values())


def _open_litert(litert: ModuleType, model: ModelFile, feed: Feed, settings: Settings, latest: bool = False) -> Run:
    interpreter = litert.Interpreter(
        str(model.path), num_threads=settings.threads, experimental_default_delegate_latest_features=latest
    )
    inputs = [(port["index"], value) for port, value in zip(interpreter.get_input_details(), feed, strict=True)]
    outputs = [port["index"] for port in interpreter.get_output_details()]
    for index, value in inputs:
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()

    def run() -> list[np.ndarray]:
        for index, value in inputs:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


BOTH = (".onnx", ".tflite")
LAMINA = Engine("Lamina", BOTH, partial(_import_lamina, "lamina", BUILD), (_open_lamina,))
OPENVINO = Engine("OpenVINO", BOTH, import_openvino, (_open_openvino,))
PEERS = (
    Engine("ONNX Runtime", (".onnx",), partial(importlib.import_module, "onnxruntime"), (_open_ort,)),
    OPENVINO,
    Engine(
        "LiteRT",
        (".tflite",),
        partial(importlib.import_module, "ai_edge_litert.interpreter"),
        (_open_litert, partial(_open_litert, latest=True)),
    ),
)


def field(settings: Settings) -> tuple[Engine, ...]:
    """Lamina, then the peers or the other build that it is compared with."""
    if settings.baseline:
        return LAMINA, Engine("Baseline", BOTH, partial(_import_lamina, "baseline", settings.baseline), (_open_lamina,))
    if settings.isa == "avx2":  # the other peers cannot be capped
        return LAMINA, OPENVINO
    return LAMINA, *PEERS
