"""What Lamina writes, as judged by ONNX's checker and ONNX Runtime."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_cases import CASES, OLD_OPSETS, SPELT_OUT, STRUCTURES, floats, graph, image, one

from support import BUILD, CORPUS, assert_close, ort_session, run_lamina, run_ort
from support.judge import ModelFile


@pytest.fixture
def rewrite(tmp_path):
    """Takes a model, a path or a built-in name, and gives what Lamina writes of it."""

    def run(source, *edit):
        if isinstance(source, onnx.ModelProto):
            onnx.save(source, tmp_path / "in.onnx")
            source = tmp_path / "in.onnx"
        command = [BUILD / "tests/rewrite_model", source, tmp_path / "out.onnx", *map(str, edit)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise ValueError(result.stderr)
        return onnx.load(tmp_path / "out.onnx")

    return run


def assert_identical(actual, expected):
    for one_output, reference in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(one_output, reference, strict=True)


def check(model):
    if any(node.op_type.endswith("LayerNormalization") for node in model.graph.node):
        return  # ONNX Runtime has its own in the standard domain, at every opset
    for value in model.graph.output:  # the checker wants a shape, which the cases leave out
        value.type.tensor_type.shape.SetInParent()
    onnx.checker.check_model(model)


@pytest.mark.parametrize("name", CASES)
def test_unchanged_model_gives_identical_results(name, rewrite):
    model, feed = CASES[name]
    written = rewrite(model)
    (assert_close if name in SPELT_OUT else assert_identical)(run_ort(written, feed), run_ort(model, feed))
    check(written)


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("name", [*OLD_OPSETS, *STRUCTURES])
def test_raising_the_opset_keeps_the_meaning(name, opset, rewrite):
    model, feed = CASES[name]
    written = rewrite(model, max(opset, model.opset_import[0].version))
    assert written.opset_import[0].version >= opset
    assert_close(run_ort(written, feed), run_ort(model, feed), 1e-6)
    check(written)


def test_new_nodes_raise_the_opset_and_get_names_of_their_own(rewrite):
    nodes = [
        make_node("Conv", ["x", "w"], ["sum"], "conv"),
        make_node("Clip", ["sum"], ["clipped"], min=0.0, max=6.0),
        make_node("Softmax", ["clipped"], ["y"]),
    ]
    weights = {"w": floats(3, 4, 3, 3).round()}
    model, _ = graph(nodes, {"x": image, **weights}, weights, opset=9)
    written = rewrite(model, "int8")
    assert_close(run_ort(written, [image]), run_ort(model, [image]), 1e-6)
    assert written.opset_import[0].version == 13
    assert [port.name for port in (*written.graph.input, *written.graph.output)] == ["x", "y"]
    assert [tensor.data_type for tensor in written.graph.initializer if len(tensor.dims) == 4] == [TensorProto.INT8]
    assert [(entry.key, entry.value) for entry in written.metadata_props] == [("weights", "int8")]
    check(written)


def test_opset_is_not_raised_over_a_node_whose_meaning_is_unknown(rewrite):
    with pytest.raises(ValueError, match=r"Det.*cannot be brought to opset 13"):
        rewrite(one("Det", 11, floats(3, 3))[0], 13)


def test_unknown_fields_operators_and_types_survive(rewrite):
    node = make_node("Mystery", ["x", "k"], ["y"], "node", "about the node", "example", sizes=[1, 2], kind="odd")
    node.attribute.append(helper.make_attribute("many", [helper.make_tensor("", TensorProto.FLOAT, [1], [2.0])]))
    model, _ = graph([node], {"x": (np.float32, ["batch", None, 3])})
    model.graph.initializer.append(helper.make_tensor("k", TensorProto.BFLOAT16, [2], [1.0, 2.0]))
    model.doc_string = model.graph.doc_string = model.graph.input[0].doc_string = "kept"
    model.model_version = 12
    helper.set_model_props(model, {"names": "{0: 'bär'}", "empty": ""})
    written = rewrite(model)
    written.opset_import[0].domain = model.opset_import[0].domain = ""
    assert written == model


def test_external_weights_are_written_into_the_file(rewrite, tmp_path):
    model, feed = one("Conv", 17, image, floats(2, 4, 3, 3))
    expected = run_ort(model, feed)
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    rewrite(tmp_path / "split.onnx")
    (tmp_path / "weights").unlink()
    assert_identical(run_ort(tmp_path / "out.onnx", feed), expected)


@pytest.mark.parametrize("name", ["mobilenet_v2", "yolov5n"])
def test_built_in_network_runs_in_onnx_runtime(name, rewrite):
    written = rewrite(f"zoo:{name}")
    onnx.checker.check_model(written, full_check=True)
    feed = [np.random.default_rng(0).random(ort_session(written).get_inputs()[0].shape, np.float32)]
    assert_close(run_lamina(f"zoo:{name}", feed), run_ort(written, feed))


@pytest.mark.parametrize("name", ["mobilenet_v2_int8", "ssd_mobilenet_v1", "ssd_mobilenet_v1_int8", "yolov5n_int8"])
def test_built_in_network_is_read_back_as_it_was(name, rewrite):
    written = rewrite(f"zoo:{name}")
    onnx.checker.check_model(written)
    shape = [dim.dim_value for dim in written.graph.input[0].type.tensor_type.shape.dim]
    feed = [np.random.default_rng(0).random(shape, np.float32)]
    assert_identical(run_lamina(written, feed), run_lamina(f"zoo:{name}", feed))


@pytest.mark.parametrize("path", sorted(CORPUS.glob("models/*.onnx")) if CORPUS else [], ids=lambda path: path.stem)
def test_public_model_gives_identical_results(path, rewrite):
    random = np.random.default_rng(0)
    free = (1, 3, 32, 64)
    feed = [
        random.random([free[axis] if extent < 0 else extent for axis, extent in enumerate(port.shape)]).astype(
            port.dtype
        )
        for port in ModelFile(path).inputs
    ]
    assert_identical(run_ort(rewrite(path), feed), run_ort(path, feed))
