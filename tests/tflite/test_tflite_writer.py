"""Files written back, unchanged or edited, as LiteRT sees them."""

import io
import subprocess
import zipfile

import numpy as np
import pytest
import tflite_samples as samples
from builtin_cases import CASES
from test_tflite_builtins import make_model
from tflite_samples import normal

import lamina
from support import BUILD, CORPUS, assert_close, litert_interpreter, relative_error, run_lamina, run_litert
from support.tflite_builder import Tensor, like, single_operator, unpack


@pytest.fixture
def rewrite(tmp_path):
    def run(content, *edits):
        source, target = tmp_path / "source.tflite", tmp_path / "target.tflite"
        source.write_bytes(content)
        subprocess.run([BUILD / "tests/edit_tflite", source, target, *edits], check=True)
        return target.read_bytes()

    return run


def plain(value):
    """A part of the schema's object tree, as something that compares by value."""
    if isinstance(value, np.ndarray):
        return value.tobytes() or None
    if isinstance(value, list):
        return [plain(item) for item in value] or None
    return {key: plain(item) for key, item in vars(value).items()} if hasattr(value, "__dict__") else value


def contents(content):
    """All that a file says, with buffers, tensors and operator codes in place of their indices."""
    model = unpack(content)

    def data(index):
        buffer = model.buffers[index]
        return content[buffer.offset : buffer.offset + buffer.size] or plain(buffer.data)

    def tensors(graph, indices):
        found = [graph.tensors[index] if index >= 0 else None for index in indices]
        return [tensor and plain(tensor) | {"buffer": data(tensor.buffer)} for tensor in found]

    def operator(graph, op):
        code = model.operatorCodes[op.opcodeIndex]
        kind = (max(code.builtinCode, code.deprecatedBuiltinCode), code.customCode, code.version)
        return plain(op) | {
            "opcodeIndex": kind,
            "inputs": tensors(graph, op.inputs),
            "outputs": tensors(graph, op.outputs),
        }

    graphs = [
        [tensors(graph, graph.inputs), tensors(graph, graph.outputs), *(operator(graph, op) for op in graph.operators)]
        for graph in model.subgraphs
    ]
    metadata = {entry.name: data(entry.buffer) for entry in model.metadata or []}
    return graphs, metadata, plain(model.signatureDefs), model.description, appended_files(content)


def appended_files(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def metadata_of(content):
    return lamina.InferenceSession(content).get_modelmeta().custom_metadata_map


def assert_unchanged(source, target, feed):
    assert contents(target) == contents(source)
    for ours, theirs in zip(run_litert(target, feed), run_litert(source, feed), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("sample", samples.SAMPLES, ids=lambda sample: sample.__name__)
def test_sample_survives(sample, rewrite):
    model, feed = sample()
    assert_unchanged(model, rewrite(model), feed)


def test_every_builtin_keeps_its_operands_and_options(rewrite):
    for case in CASES:
        model, _ = make_model(case, np.dtype(case.types.split()[-1]).type)
        assert contents(rewrite(model)) == contents(model), case.name


def test_unsupported_operator_survives(rewrite):
    model = single_operator("MATRIX_DIAG", [like(normal(3))])
    assert_unchanged(model, rewrite(model), [normal(3)])


@pytest.mark.parametrize("path", sorted(CORPUS.glob("models/*.tflite")) if CORPUS else [], ids=lambda path: path.stem)
def test_public_model_survives(path, rewrite):
    random = np.random.default_rng(0)
    ports = litert_interpreter(path).get_input_details()
    feed = [
        (random.random(port["shape"]) * (1 if port["dtype"] == np.float32 else 127)).astype(port["dtype"])
        for port in ports
    ]
    assert_unchanged(path.read_bytes(), rewrite(path.read_bytes()), feed)


def test_halves_of_a_cut_give_the_whole(rewrite):
    model, feed = samples.described()
    head, tail = rewrite(model, "output=means"), rewrite(model, "input=means")
    assert [len(unpack(half).subgraphs[0].operators) for half in (head, tail)] == [1, 1]
    assert_close(run_litert(tail, run_litert(head, feed)), run_litert(model, feed), 0)
    for found in map(metadata_of, (head, tail)):
        assert "TFLITE_METADATA" not in found
        assert (found["labels"], found["input_mean"], found["names.txt"]) == (samples.LABELS, "127.5", samples.LABELS)


def test_signature_follows_new_ports(rewrite):
    model, (pictures,) = samples.free_batch()
    runner = litert_interpreter(rewrite(model, "output=t1")).get_signature_runner("flatten")
    assert runner(picture=pictures)["t1"].tolist() == [5, 3, 4]


def test_metadata_is_added_and_replaced(rewrite):
    model, keys = samples.described()[0], ["new", "labels", "notes.txt", "min_runtime_version"]
    edited = rewrite(model, *(f"metadata={key}" for key in keys))
    assert metadata_of(edited) == metadata_of(rewrite(edited)) == metadata_of(model) | dict.fromkeys(keys, "edited")
    assert appended_files(edited)["notes.txt"] == b"edited"


def test_quantised_clone_runs_in_litert(rewrite):
    image = normal(1, 5, 6, 8)
    model = single_operator("CONV_2D", [like(image), normal(4, 3, 3, 8)], [Tensor(shape=(1, 5, 6, 4))], samples.CONV)
    quantised = rewrite(model, "quantise")
    names = [op["op_name"] for op in litert_interpreter(quantised)._get_ops_details()]
    assert names == ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]
    (result,) = run_litert(quantised, [image], "BUILTIN_REF")
    assert relative_error(result, run_lamina(model, [image])[0] + 1) < 0.03
    assert np.abs(run_lamina(quantised, [image])[0] - result).max() <= 0.25
