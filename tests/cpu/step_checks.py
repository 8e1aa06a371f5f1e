"""Runs a few nodes in several layouts, thread counts and instruction sets, beside the references and ONNX Runtime."""

import functools
import zlib

import numpy as np
from onnx import helper

import lamina
from support import assert_close, make_model, run_lamina, run_ort

LAYOUTS = ["dense", "last", "gaps"]


@functools.cache
def instruction_sets():
    """Those that differ on this machine."""
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], {"x": (np.float32, [1])}, ["y"])
    found = {}
    for cap in ["portable", "avx2", None]:
        try:
            session = lamina.InferenceSession(model.SerializeToString(), isa=cap)
        except lamina.Error:
            continue
        session.run(None, {"x": np.zeros(1, np.float32)})
        found.setdefault(session.get_plan()["isa"], cap)
    return list(found.values())


def values(shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng([seed, zlib.crc32(repr(shape).encode())])
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class Graph:
    """graph.Add(a, 1.5) appends a node and gives its output's name. Operands that are not names become constants."""

    def __init__(self, opset=19):
        self.nodes, self.feed, self.constants, self.opset = [], {}, {}, opset

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"{op}{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op, [self._name(x) for x in operands], names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        name = f"c{len(self.constants)}"
        self.constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def input(self, array, layout="dense"):
        """Outside "dense", axis 1 runs along memory; with "gaps", it is also a slice of something wider."""
        name = f"x{len(self.feed)}"
        if layout == "dense" or array.ndim < 2:
            self.feed[name] = array
            return name
        margin = 3 if layout == "gaps" else 0
        self.feed[name] = np.pad(np.moveaxis(array, 1, -1), [(0, 0)] * (array.ndim - 1) + [(margin, 0)]).copy()
        moved = self.Transpose(name, perm=[0, array.ndim - 1, *range(1, array.ndim - 1)])
        return self.Slice(moved, [margin], [1 << 30], [1]) if margin else moved

    def real_input(self, shape, dtype, layout="dense"):
        """Floats, or bytes that are dequantised."""
        x = self.input(values(shape, dtype, len(self.feed)), layout)
        return x if dtype == np.float32 else self.DequantizeLinear(x, 0.031, dtype(9))

    def stored(self, y, dtype, scale=0.0231377):
        """The scale is no simple fraction of the input's, so exact means do not fall on ties."""
        return y if dtype == np.float32 else self.QuantizeLinear(y, scale, dtype(5))

    def model(self, outputs):
        return make_model(self.nodes, self.feed, outputs, self.constants, self.opset).SerializeToString()


def assert_near(actual, expected, steps):
    """Integers may be `steps` apart."""
    for one, other in zip(actual, expected, strict=True):
        if steps and other.dtype.kind != "f":
            assert one.shape == other.shape
            assert np.abs(one.astype(int) - other).max() <= steps
        else:
            assert_close(one, other, 1e-5 if other.dtype == np.float32 else None)


def check(graph, *outputs, kernel=None, steps=0, ort=True):
    """No step may be a reference, and integers are the same however they are computed. They are `steps` from the
    references' at most. Gives the last plan's steps."""
    model = graph.model(outputs)
    expected = run_lamina(model, graph.feed, isa="reference")
    results = []
    for isa, threads in [*((isa, 1) for isa in instruction_sets()), (None, 3)]:
        session = lamina.InferenceSession(model, threads=threads, isa=isa)
        results.append(session.run(None, graph.feed))
        assert_near(results[-1], expected, steps)
        assert_near(results[-1], results[0], 0)
    plan = session.get_plan()["steps"]
    kernels = [step["kernel"].rpartition("/")[2] for step in plan]
    assert "reference" not in kernels
    assert kernel is None or kernel in kernels
    if ort:
        assert_near(results[-1], run_ort(model, graph.feed), 1)
    return plan
