"""What the Python tests share."""

import os

from .measure import FLOAT16_TOLERANCE, FLOAT_TOLERANCE, assert_close, relative_error
from .onnx_models import isa_caps, make_model, run_lamina, single_node
from .oracles import litert_interpreter, ort_session, run_interpreter, run_litert, run_ort
from .paths import BUILD, CORPUS, ROOT, corpus_path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "BUILD",
    "CORPUS",
    "FLOAT16_TOLERANCE",
    "FLOAT_TOLERANCE",
    "ROOT",
    "assert_close",
    "corpus_path",
    "isa_caps",
    "litert_interpreter",
    "make_model",
    "ort_session",
    "relative_error",
    "run_interpreter",
    "run_lamina",
    "run_litert",
    "run_ort",
    "single_node",
]
