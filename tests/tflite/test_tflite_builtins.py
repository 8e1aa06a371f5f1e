"""Every supported builtin against LiteRT's reference kernels, in each type that LiteRT has."""

import re
from collections import Counter

import numpy as np
import pytest
from builtin_cases import CASES, Fed, Real

from support import ROOT, assert_close, run_lamina, run_litert
from support.tflite_builder import Tensor, constant, like, single_operator, unpack

# The ranges that LiteRT insists on for these outputs.
FIXED_RANGES = {
    "LOGISTIC": (0, 1),
    "SOFTMAX": (0, 1),
    "TANH": (-1, 1),
    "L2_NORMALIZATION": (-1, 1),
    "LOG_SOFTMAX": (-255 / 16, 1 / 16),
}
# LiteRT interpolates these 16-bit functions in coarse tables, so its float kernel is their oracle.
TABULATED = {"EXP", "LOG", "LOGISTIC", "RSQRT", "SOFTMAX", "TANH"}


def encoding(values, dtype):
    """A scale and a zero point that cover `values`. 16 bits are symmetric."""
    low, high = min(np.min(values, initial=0), 0), max(np.max(values, initial=0), 1e-3)
    if dtype == np.int16:
        return max(-low, high) / 32767, 0
    scale = (high - low) / 255
    return scale, np.iinfo(dtype).min + round(-low / scale)


def fixed_encoding(low, high, dtype):
    if dtype == np.int16:
        return 1 / 32768, 0
    scale = (high - low) / 256
    return scale, np.iinfo(dtype).min + round(-low / scale)


def quantise(values, dtype, scale, zero_point):
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.round(values / scale) + zero_point, limits.min, limits.max), dtype)


def quantised_weights(operand, dtype):
    """Signed types have symmetric weights with a scale for each channel."""
    if dtype == np.uint8:
        scale, zero_point = encoding(operand.values, dtype)
        return constant(quantise(operand.values, dtype, scale, zero_point), scale=scale, zero_point=zero_point)
    others = tuple(axis for axis in range(operand.values.ndim) if axis != operand.axis)
    scale = np.abs(operand.values).max(others, keepdims=True) / 127
    return constant(quantise(operand.values, np.int8, scale, 0), scale=scale.ravel(), axis=operand.axis)


def operands(case, dtype, shared):
    """The operator's inputs, and the values of those that are the graph's."""
    tensors, feed, sum_scale = [], [], 1
    for operand in case.inputs:
        if not isinstance(operand, Real | Fed):
            tensors.append(operand)
            continue
        role, values, quantisation = getattr(operand, "role", "input"), operand.values, {}
        if isinstance(operand, Real) and dtype != np.float32:
            if role == "weights":
                tensors.append(quantised_weights(operand, dtype))
                sum_scale = sum_scale * tensors[-1].scale
                continue
            stored = (np.int64 if dtype == np.int16 else np.int32) if role == "bias" else dtype
            scale, zero_point = (sum_scale, 0) if role == "bias" else shared or encoding(values, dtype)
            values, quantisation = (
                quantise(values, stored, scale, zero_point),
                {"scale": scale, "zero_point": zero_point},
            )
            sum_scale = sum_scale * scale
        tensors.append((like if role == "input" else constant)(values, **quantisation))
        feed += [values] if role == "input" else []
    return tensors, feed


def make_model(case, dtype):
    shared, ranges = None, [None] * len(case.outputs)
    if dtype != np.float32:
        ranges = run_litert(*make_model(case, np.float32), "BUILTIN_REF")
        reals = [operand.values.ravel() for operand in case.inputs if isinstance(operand, Real)]
        shared = encoding(np.concatenate(reals), dtype) if case.moves else None
    outputs = []
    for kind, values in zip(case.outputs, ranges, strict=True):
        if kind is not Real or values is None:
            outputs.append(Tensor(np.float32 if kind is Real else kind))
            continue
        fixed = fixed_encoding(*FIXED_RANGES[case.name], dtype) if case.name in FIXED_RANGES else None
        scale, zero_point = fixed or shared or encoding(values, dtype)
        outputs.append(Tensor(dtype, scale=scale, zero_point=zero_point))
    inputs, feed = operands(case, dtype, shared)
    return single_operator(case.name, inputs, outputs, case.options), feed


def through_float(case, model, feed):
    source, result = (tensor.quantization.scale[0] for tensor in unpack(model).subgraphs[0].tensors)
    reals = run_litert(make_model(case, np.float32)[0], [feed[0] * source], case.kernels)
    return [quantise(reals[0], np.int16, result, 0)]


def parameters():
    seen = Counter()
    for case in CASES:
        seen[case.name] += 1
        for name in case.types.split():
            yield pytest.param(case, np.dtype(name).type, id=f"{case.name}-{seen[case.name]}-{name}")


@pytest.mark.parametrize(("case", "dtype"), list(parameters()))
def test_builtin_matches_litert(case, dtype):
    model, feed = make_model(case, dtype)
    expected = run_litert(model, feed, case.kernels)
    if dtype == np.int16 and case.name in TABULATED:
        expected = through_float(case, model, feed)
    for isa in ("reference", None):
        for kind, ours, theirs in zip(case.outputs, run_lamina(model, feed, isa=isa), expected, strict=True):
            if kind is not Real or dtype == np.float32:
                assert_close(ours, theirs)
                continue
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            assert np.abs(ours.astype(int) - theirs).max(initial=0) <= 1


def test_every_supported_builtin_has_a_case():
    table = (ROOT / "src/format/tflite/operators.c").read_text()
    supported = set(re.findall(r'\] =\s+(?:SAME|RULE)\("(\w+)"', table))
    elsewhere = (ROOT / "tests/tflite/tflite_samples.py").read_text()
    assert len(supported) > 100
    assert {name for name in supported - {case.name for case in CASES} if f'"{name}"' not in elsewhere} == set()
