"""Each operator means what it does at the model's opset, and a model loads however it was saved."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_cases import CASES, VARIANTS, contributed, f32, floats, graph, image, one, stored

import lamina
from support import assert_close, run_lamina, run_ort
from support.judge import QUANTISED_TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name):
    model, feed = CASES[name]
    for actual, expected in zip(run_lamina(model, feed), run_ort(model, feed), strict=True):
        if name in VARIANTS and expected.dtype != f32:
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert abs(actual.astype(int) - expected).max() <= 1
        else:
            assert_close(actual, expected)


@pytest.mark.parametrize("scales", [(2,), (2, 64)], ids=["by_direction", "by_gate"])
def test_dynamically_quantised_lstm(scales):
    """The limit is that of hybrid models, since the hidden state is not rounded here."""
    weights = stored(2, 12, 64), stored(2, 16, 64), floats(2, 128), *[None] * 4
    encodings = [(1 + abs(floats(*scales))) / 900, np.full(scales, 128, np.uint8)] * 2
    options = {"hidden_size": 16, "direction": "bidirectional", "outputs": dict.fromkeys("yhc", f32)}
    model, feed = contributed("DynamicQuantizeLSTM", floats(9, 1, 12), *weights, *encodings, **options)
    assert_close(run_lamina(model, feed), run_ort(model, feed), QUANTISED_TOLERANCE)


def test_a_form_that_cannot_be_spelt_out_is_refused_with_its_reason():
    masked = contributed("Attention", floats(1, 2, 4), floats(4, 12), floats(12), np.int32([1]), num_heads=2)
    with pytest.raises(lamina.UnsupportedError, match=r"1 unsupported node:\n.*\(Attention\): masks"):
        run_lamina(*masked)


def test_four_bits_are_refused_for_activations():
    model, feed = graph([make_node("QuantizeLinear", list("xsz"), ["y"])], {"x": image}, {"s": f32(1)}, 21)
    model.graph.initializer.append(helper.make_tensor("z", TensorProto.INT4, [], [0]))
    with pytest.raises(lamina.UnsupportedError, match="4 bits"):
        run_lamina(model, feed)


def test_resize_10_rounds_each_axis_by_its_own_direction():
    model, feed = one("Resize", 10, image, f32([1, 1, 1.5, 0.625]))
    assert_close(run_lamina(model, feed), run_ort(model, feed), 0)


def test_group_normalization_18_has_a_scale_per_group():
    scale, bias = floats(2), floats(2)
    old = one("GroupNormalization", 18, image, scale, bias, num_groups=2)
    new = one("GroupNormalization", 21, image, scale.repeat(2), bias.repeat(2), num_groups=2)
    assert_close(run_lamina(*old), run_ort(*new))


def test_a_file_cannot_set_the_attributes_that_lamina_adds():
    assert_close(run_lamina(*one("Neg", 17, image, clamp_min=0.0)), [-image], 0)


def test_metadata_and_free_dimensions():
    model, _ = graph([make_node("Relu", ["x"], ["y"])], {"x": (f32, ["batch", None, -1, 3])})
    helper.set_model_props(model, {"names": "{0: 'bär'}"})
    session = lamina.InferenceSession(model.SerializeToString())
    assert session.get_modelmeta().custom_metadata_map == {"names": "{0: 'bär'}"}
    assert session.get_inputs()[0].shape == ["batch", None, None, 3]


@pytest.mark.parametrize("ir_version", [3, 7])
def test_initializers_listed_as_inputs_are_constants(ir_version, tmp_path, cli):
    weights = dict(zip("wsbmv", (floats(4, 4, 3, 3), floats(4), floats(4), floats(4), abs(floats(4))), strict=True))
    nodes = [
        make_node("Conv", ["x", "w"], ["t"], "conv"),
        make_node("BatchNormalization", list("tsbmv"), ["y"], "norm"),
    ]
    model, _ = graph(nodes, {**weights, "x": image}, weights, opset=8)
    model.ir_version = ir_version
    onnx.save(model, path := tmp_path / "model.onnx")
    assert [port.name for port in lamina.InferenceSession(path).get_inputs()] == ["x"]
    assert_close(run_lamina(path, [image]), run_ort(path, [image]))
    report = json.loads(cli("profile", path, "--runs", 1, "--format", "json").stdout)
    assert ["conv", "norm"] in [layer["origin"] for layer in report["layers"]]


def test_a_newer_ir_version_alone_is_accepted():
    model, feed = one("Relu", 17, image)
    model.ir_version = 99
    assert_close(run_lamina(model, feed), [image.clip(0)], 0)


@pytest.mark.parametrize(("opset", "reason"), [(99, "opset 99 is newer"), (6, "opset 6 is older")])
def test_an_unknown_opset_is_refused_by_name(opset, reason):
    model, feed = one("Add", 17, image, floats(5))
    model.opset_import[0].version = opset
    with pytest.raises(lamina.UnsupportedError, match=reason):
        run_lamina(model, feed)


def test_every_unsupported_node_is_listed_with_its_reason():
    nodes = [
        make_node("Mystery", ["x"], ["a"], "first", domain="example"),
        make_node("Det", ["a"], ["b"], "second"),
        make_node("Cast", ["b"], ["c"], "third", to=TensorProto.BFLOAT16),
        make_node("Add", ["c", "words"], ["d"], "fourth"),
        make_node("Dropout", ["d", "", "train"], ["y"], "fifth"),
    ]
    model, feed = graph(nodes, {"x": image}, {"words": np.array(["a"], object), "train": np.array(True)})
    reasons = r'first.*"example".*second.*Det.*third.*bfloat16.*fourth.*string.*fifth.*training'
    with pytest.raises(lamina.UnsupportedError, match=f"(?s){reasons}"):
        run_lamina(model, feed)


class TestExternalData:
    @pytest.fixture
    def saved(self, tmp_path, monkeypatch):
        """A model in a subfolder whose float weights lie at an odd offset."""
        nodes = [make_node("Cast", ["odd"], ["t"], to=1), make_node("Sum", ["x", "t", "w"], ["y"])]
        model, feed = graph(nodes, {"x": image}, {"odd": np.int8([1, 2, 3, 4, 5]), "w": floats(6, 5)})
        self.expected = run_ort(model, feed)
        (tmp_path / "models").mkdir()
        path = tmp_path / "models/model.onnx"
        onnx.save(model, path, save_as_external_data=True, location="weights..bin", size_threshold=0)
        monkeypatch.chdir(tmp_path)
        return path

    def test_found_beside_the_model(self, saved, monkeypatch):
        assert_close(run_lamina("models/model.onnx", [image]), self.expected)
        monkeypatch.chdir(saved.parent)
        assert_close(run_lamina("model.onnx", [image]), self.expected)

    def test_found_through_links_into_one_store(self, saved, tmp_path):
        (tmp_path / "snapshot").mkdir()
        for index, file in enumerate(sorted(saved.parent.iterdir())):
            (tmp_path / "snapshot" / file.name).symlink_to(file.rename(file.with_name(f"blob{index}")))
        assert_close(run_lamina("snapshot/model.onnx", [image]), self.expected)

    def test_a_link_out_of_the_folder_is_refused(self, saved, tmp_path):
        weights = saved.with_name("weights..bin")
        weights.symlink_to(weights.rename(tmp_path / "models-other"))
        with pytest.raises(lamina.ModelError, match="leads out of the model's folder"):
            lamina.InferenceSession(saved)

    def test_bytes_have_no_folder(self, saved, monkeypatch):
        monkeypatch.chdir(saved.parent)
        with pytest.raises(lamina.ArgumentError, match="needs a folder"):
            lamina.InferenceSession(saved.read_bytes())

    @pytest.mark.parametrize(
        ("key", "value", "cause"),
        [
            ("location", "{folder}/weights..bin", "absolute path"),
            ("location", "../models/weights..bin", r'"\.\."'),
            ("location", "missing.bin", "missing.bin: No such file"),
            ("location", "pipe", "not a regular file"),
            ("offset", "6", "out of range"),
            ("offset", "-1", "out of range"),
            ("offset", str(2**64 - 1), "out of range"),
            ("length", "8", "holds 8 bytes"),
        ],
    )
    def test_bad_reference(self, saved, key, value, cause):
        os.mkfifo(saved.with_name("pipe"))
        model = onnx.load(saved, load_external_data=False)
        entry = next(entry for entry in model.graph.initializer[1].external_data if entry.key == key)
        entry.value = value.format(folder=saved.parent)
        saved.write_bytes(model.SerializeToString())
        with pytest.raises(lamina.Error, match=f'model.onnx: tensor "w".*{cause}'):
            lamina.InferenceSession(saved)
