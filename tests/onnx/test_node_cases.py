"""ONNX's own node tests, and the table of operators that is made from them."""

import os
import re
import textwrap
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from support import ROOT, assert_close, run_lamina, run_ort

PAGE = ROOT / "docs" / "operators.md"
MARK = "<!-- scripts/operator-table writes the rest of this page. -->\n"
TYPES = "FLOAT FLOAT16 DOUBLE INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 BOOL"
TYPE_CODES = {getattr(TensorProto, name) for name in TYPES.split()}
# The reader turns these into operators of other names.
RENAMED = {"Dropout", "MeanVarianceNormalization", "QLinearConv", "QLinearMatMul", "Scatter", "Upsample"}
TRAINING = re.compile("test_training_|test_dropout.*_mask")
# These miss the test's own tolerance. They are not counted as passed, and must match ONNX Runtime instead.
MISSED = re.compile(
    # Counts what ceil_mode adds past the pads, which ONNX Runtime does not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    # Expects the rounding noise of a float32 transform where the answer is zero.
    "|test_dft_inverse(_opset19)?$"
    # The spelt-out formula loses the digits that are asked for.
    "|test_logsoftmax_small_log_probability_.*_expanded(_ver18)?$"
    # Rounding every node's result to float16 leaves two elements two steps out.
    "|test_attention_4d_causal_fp16_expanded"
)


@cache
def operators():
    """The names in the rows of the operator table."""
    source = "".join(path.read_text() for path in (ROOT / "src/graph/op").glob("*.c"))
    return dict(re.findall(r'[({](LM_OP_\w+),\s+(?:(?:\.row =\s+)?(?:\{|\w+\()\s*)?"(\w+)"', source))


@cache
def onnx_operators():
    return {name for name in operators().values() if onnx.defs.has(name)} | RENAMED


@cache
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow on purpose
        return collect_testcases(None)


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def has_our_types(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    casts = [a.i for g in graphs_in(case.model.graph) for node in g.node for a in node.attribute if a.name == "to"]
    return {port.type.tensor_type.elem_type for port in ports}.union(casts) <= TYPE_CODES


def is_supported(case):
    ops = {node.op_type for graph in graphs_in(case.model.graph) for node in graph.node}
    opset = max(entry.version for entry in case.model.opset_import)
    oldest = 9 if "Scan" in ops else 7
    return ops <= onnx_operators() and has_our_types(case) and opset >= oldest and not TRAINING.search(case.name)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def run_case(case, isa, constants):
    """With `constants`, every input but the first is stored in the model, as weights are."""
    import lamina

    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    if not has_our_types(case):  # its values may not even be arrays
        lamina.InferenceSession(model.SerializeToString(), threads=1, isa=isa)
    inputs, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
    if constants:
        for port, value in zip(model.graph.input[1:], inputs[1:], strict=True):
            model.graph.initializer.append(numpy_helper.from_array(value, port.name))
        del model.graph.input[1:], inputs[1:]
        assert_close(run_lamina(model, inputs, isa=isa), expected)
        return
    for actual, wanted in zip(run_lamina(model, inputs, isa=isa), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, case.rtol, case.atol, strict=True)


@cache
def faults(isa, constants):
    """What stopped each case that did not pass."""
    found = {}
    for case in cases():
        try:
            run_case(case, isa, constants)
        except (AssertionError, RuntimeError) as error:
            found[case.name] = error.with_traceback(None)
    return found


@pytest.mark.parametrize(("isa", "constants"), [("reference", False), (None, False), (None, True)])
def test_cases_pass_or_are_refused_as_unsupported(isa, constants):
    import lamina

    found = faults(isa, constants)
    wrong = [
        f"{case.name}: {' '.join(str(found[case.name]).split())[:300]}"
        for case in cases()
        if case.name in found
        and not MISSED.match(case.name)
        and (is_supported(case) or not isinstance(found[case.name], lamina.UnsupportedError))
    ]
    assert not wrong, "\n".join(wrong)


def test_missed_cases_match_onnx_runtime():
    for case in (case for case in cases() if MISSED.match(case.name)):
        assert case.name in faults("reference", False), f"{case.name} passes now"
        inputs = case.data_sets[0][0]
        assert_close(run_lamina(case.model, inputs), run_ort(case.model, inputs))


def test_every_operator_has_a_row():
    listed = re.findall(r"^    (LM_OP_\w+),", (ROOT / "src/graph/op_list.h").read_text(), re.MULTILINE)
    assert set(listed) == set(operators())


def names_paragraph(names):
    return textwrap.fill(", ".join(sorted(names, key=str.lower)) + ".", 120)


def generated_text():
    failed = faults("reference", False) | faults(None, False)
    total, typed, passed = Counter(), Counter(), Counter()
    for case in cases():
        key = "expanded" if "_expanded" in case.name else case.model.graph.node[-1].op_type
        total[key] += 1
        typed[key] += has_our_types(case)
        passed[key] += case.name not in failed
    names = sorted(onnx_operators(), key=str.lower)
    rows = [f"| {name} | {passed[name]} of {typed[name]} | {total[name] - typed[name] or ''} |" for name in names]
    tflite = re.findall(r'(?:SAME|RULE)\("(\w+)", \w', (ROOT / "src/format/tflite/operators.c").read_text())
    missed = sum(bool(MISSED.match(name)) for name in failed)
    summary = (
        f"Of the {total.total()} node tests in onnx {onnx.__version__}, {passed.total()} pass, {missed} miss "
        "the test's tolerance but match ONNX Runtime, and the rest are refused. "
        f"The table leaves out the {total['expanded']} that spell an operator out in simpler ones, of which "
        f"{passed['expanded']} pass."
    )
    header = ["| Operator | Tests passed | Tests in types that Lamina lacks |", "|---|---|---|"]
    unsupported = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} - onnx_operators()
    sections = [
        "## ONNX",
        textwrap.fill(summary, 120),
        "\n".join(header + rows),
        "### Not supported",
        names_paragraph(unsupported),
        "## TFLite",
        names_paragraph(name for name in tflite if name.isupper()),
        "### Custom operators",
        names_paragraph(name for name in tflite if not name.isupper()),
    ]
    return "\n" + "\n\n".join(sections) + "\n"


def test_the_page_of_operators_is_current():
    introduction, _, generated = PAGE.read_text().partition(MARK)
    if os.environ.get("LAMINA_WRITE_DOCS"):
        generated = generated_text()
        PAGE.write_text(introduction + MARK + generated)
    assert generated == generated_text(), "run scripts/operator-table"
