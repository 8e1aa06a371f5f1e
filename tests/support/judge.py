"""Judges a whole model's outputs against its format's own engine."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from .measure import FLOAT16_TOLERANCE, FLOAT_TOLERANCE, relative_error
from .onnx_models import named, with_unsigned_weights
from .oracles import litert_interpreter, ort_session, run_interpreter

QUANTISED_TOLERANCE = 0.02


class Port(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple  # -1 where free
    scale: float = 0.0
    zero_point: int = 0


class Verdict(NamedTuple):
    part: str
    error: float
    limit: float

    @property
    def passed(self):
        return self.error <= self.limit


def _onnx_port(value):
    tensor = value.type.tensor_type
    shape = tuple(dim.dim_value if dim.dim_value > 0 else -1 for dim in tensor.shape.dim)
    return Port(value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape)


def _describe_onnx(path):
    graph = onnx.load(path, load_external_data=False).graph
    ops, constants = {node.op_type for node in graph.node}, {tensor.name for tensor in graph.initializer}
    kind = "hybrid" if "DynamicQuantizeLinear" in ops else "int8" if "QuantizeLinear" in ops else "float"
    inputs = [_onnx_port(value) for value in graph.input if value.name not in constants]
    return kind, inputs, [_onnx_port(value) for value in graph.output]


def _tflite_port(details):
    shape = tuple(details["shape_signature"].tolist())
    return Port(details["name"], np.dtype(details["dtype"]), shape, *details["quantization"])


def _describe_tflite(path):
    interpreter = litert_interpreter(path)
    types = {
        tuple(np.dtype(dtype).kind for dtype in op["operand_types"][:2])
        for op in interpreter._get_ops_details()
        if op["op_name"] in ("CONV_2D", "FULLY_CONNECTED")
    }
    kind = "int8" if any(pair[0] != "f" for pair in types) else "hybrid" if types - {("f", "f")} else "float"
    ports = (interpreter.get_input_details(), interpreter.get_output_details())
    return kind, *([_tflite_port(details) for details in side] for side in ports)


def is_yolo_head(output):
    return output.ndim == 3 and min(output.shape[1:]) in (84, 85)


def yolo_rows(output):
    """One row per box: four coordinates, then the scores."""
    return output[0] if output.shape[1] > output.shape[2] else output[0].T


class ModelFile:
    """A model as its own engine sees it. `kind` is "float", "hybrid" or "int8"; a feed is a list of arrays."""

    def __init__(self, path):
        self.path = Path(path)
        self.is_onnx = self.path.suffix == ".onnx"
        self.kind, self.inputs, self.outputs = (_describe_onnx if self.is_onnx else _describe_tflite)(self.path)

    def _engine(self, optimised):
        if self.is_onnx:
            session = ort_session(
                self.path if self.kind == "float" else with_unsigned_weights(onnx.load(self.path)), optimised
            )
            return lambda feed: session.run(None, named(session, feed))
        interpreter = litert_interpreter(self.path, "AUTO" if optimised else "BUILTIN_REF")
        return lambda feed: run_interpreter(interpreter, feed)

    @cached_property
    def oracle(self):
        """ONNX Runtime with optimisation, or LiteRT's XNNPACK."""
        return self._engine(optimised=True)

    @cached_property
    def plain_oracle(self):
        """The format's other set of kernels, which may be very slow."""
        return self._engine(optimised=False)

    def real(self, outputs):
        """The real numbers that the outputs stand for."""
        return [
            (output.astype(np.float32) - port.zero_point) * port.scale if port.scale else output
            for port, output in zip(self.outputs, outputs, strict=True)
        ]

    def parts(self, outputs):
        """Each output by name, with scores apart from boxes, whose size would hide them."""
        parts = {}
        for port, output in zip(self.outputs, self.real(outputs), strict=True):
            if is_yolo_head(output):
                parts[f"{port.name} boxes"], parts[f"{port.name} scores"] = np.hsplit(yolo_rows(output), [4])
            else:
                parts[port.name] = output
        return parts

    def errors(self, actual, expected):
        """A row for each pair of results, a column for each part."""
        pairs = [(self.parts(one), self.parts(other)) for one, other in zip(actual, expected, strict=True)]
        return np.array(
            [
                [relative_error(a[part], b[part]) if a[part].shape == b[part].shape else np.inf for part in b]
                for a, b in pairs
            ]
        )

    def judge(self, actual, feeds, nudged_feeds):
        """A verdict on each part of `actual`, the results for `feeds`. In `nudged_feeds`, 1% of each picture has moved
        by one grey level."""
        expected = [self.oracle(feed) for feed in feeds]
        for one, other in zip(actual[0], expected[0], strict=True):
            assert one.dtype == other.dtype, f"type {one.dtype}, expected {other.dtype}"
        names, errors = self.parts(expected[0]), self.errors(actual, expected)
        if self.kind == "float":
            limits = [FLOAT16_TOLERANCE if part.dtype == np.float16 else FLOAT_TOLERANCE for part in names.values()]
            return list(map(Verdict, names, errors.max(0), limits))

        # One-step differences compound, so the limit is what the format's own kernels do. Each further measure can
        # only widen it, and is taken only if needed.
        limits = np.full(len(names), QUANTISED_TOLERANCE)
        if any(np.median(errors, 0) > limits):
            change = self.errors([self.oracle(feed) for feed in nudged_feeds], expected)
            limits = np.maximum(limits, 2 * np.median(change, 0))
        if any(np.median(errors, 0) > limits):
            plain = [self.plain_oracle(feed) for feed in feeds]
            limits = np.maximum(limits, 2 * np.median(self.errors(plain, expected), 0))
            errors = np.minimum(errors, self.errors(actual, plain))
        return list(map(Verdict, names, np.median(errors, 0), limits))
