"""Runs ONNX and TFLite vision models, behind ONNX Runtime's and LiteRT's interfaces."""

from ._core import VERSION
from ._errors import ArgumentError, Error, FileError, LimitError, ModelError, OutOfMemoryError, UnsupportedError
from ._litert import Interpreter, SignatureRunner
from ._ort import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from ._reports import Report, profile, show

__version__ = VERSION
__all__ = [
    "ArgumentError",
    "Error",
    "ExecutionMode",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Interpreter",
    "LimitError",
    "ModelError",
    "ModelMetadata",
    "NodeArg",
    "OutOfMemoryError",
    "Report",
    "RunOptions",
    "SessionOptions",
    "SignatureRunner",
    "UnsupportedError",
    "get_available_providers",
    "get_device",
    "profile",
    "set_default_logger_severity",
    "show",
]
