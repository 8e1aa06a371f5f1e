"""Runs ONNX and TFLite vision models, behind ONNX Runtime's and LiteRT's interfaces."""

from ._core import VERSION
from ._errors import ArgumentError, Error, FileError, LimitError, ModelError, OutOfMemoryError, UnsupportedError
from ._litert import Interpreter, OpResolverType, SignatureRunner, load_delegate
from ._ort import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from ._ort_values import IOBinding, OrtValue
from ._reports import Comparison, Ranking, Report, compare, estimate, inspect, profile, show, tune
from ._summaries import Summary, cut, evaluate, quantize, run

__version__ = VERSION
__all__ = [
    "ArgumentError",
    "Comparison",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Interpreter",
    "LimitError",
    "ModelError",
    "ModelMetadata",
    "NodeArg",
    "OpResolverType",
    "OrtValue",
    "OutOfMemoryError",
    "Ranking",
    "Report",
    "RunOptions",
    "SessionOptions",
    "SignatureRunner",
    "Summary",
    "UnsupportedError",
    "compare",
    "cut",
    "disable_telemetry_events",
    "estimate",
    "evaluate",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "inspect",
    "load_delegate",
    "preload_dlls",
    "profile",
    "quantize",
    "run",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "show",
    "tune",
]
