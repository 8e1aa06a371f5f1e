"""Weights in every storage, control flow, custom operators, signatures and metadata."""

import zipfile

import numpy as np
import pytest
import tflite_samples as samples
from tflite_samples import int8_weights, normal

import lamina
from support import assert_close, litert_interpreter, relative_error, run_lamina, run_litert
from support.tflite_builder import ModelBuilder, Tensor, constant, like, single_operator, table


@pytest.mark.parametrize("sample", samples.SAMPLES, ids=lambda sample: sample.__name__)
@pytest.mark.parametrize("isa", ["reference", None])
def test_sample_matches_litert(sample, isa):
    model, feed = sample()
    for ours, theirs in zip(run_lamina(model, feed, isa=isa), run_litert(model, feed), strict=True):
        if theirs.dtype == np.int8:
            assert np.abs(ours.astype(int) - theirs).max() <= 1
        else:
            assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("name", "weights", "options"),
    [
        ("CONV_2D", int8_weights(4, 3, 3, 8), samples.CONV),
        ("CONV_2D", int8_weights(4, 3, 3, 8, axis=0), samples.CONV),
        ("DEPTHWISE_CONV_2D", int8_weights(1, 3, 3, 8, axis=3), table("DepthwiseConv2DOptions", strideH=1, strideW=1)),
        ("FULLY_CONNECTED", int8_weights(4, 8), table("FullyConnectedOptions", asymmetricQuantizeInputs=True)),
        ("BATCH_MATMUL", int8_weights(8, 4), table("BatchMatMulOptions", asymmetricQuantizeInputs=True)),
    ],
)
def test_hybrid_operator_runs_within_a_step_of_its_input(name, weights, options):
    image = normal(2, 5, 6, 8)
    bias = [] if name == "BATCH_MATMUL" else [normal(weights.shape[weights.axis])]
    model = single_operator(name, [like(image), weights, *bias], options=options)
    (ours,), (theirs,) = run_lamina(model, [image]), run_litert(model, [image])
    assert relative_error(ours, theirs) < np.ptp(image) / 255 / image.std()


def test_early_hybrid_weights_are_signed_though_typed_uint8():
    image, weights = normal(1, 5, 6, 8), int8_weights(4, 3, 3, 8)
    models = [
        single_operator("CONV_2D", [like(image), stored, normal(4)], options=samples.CONV)
        for stored in (weights, constant(weights.data.view(np.uint8), scale=weights.scale))
    ]
    np.testing.assert_array_equal(*(run_litert(model, [image], "BUILTIN_REF") for model in models))
    np.testing.assert_array_equal(*(run_lamina(model, [image]) for model in models))


def test_filter_with_a_scale_of_zero_gives_the_zero_point():
    image, weights = np.int8(normal(1, 5, 6, 8) * 30), int8_weights(4, 3, 3, 8, axis=0)
    weights.scale[2] = 0
    output = Tensor(np.int8, scale=0.1, zero_point=9)
    model = single_operator(
        "CONV_2D", [like(image, scale=0.03), weights, np.int32([1, 2, 3, 4])], [output], samples.CONV
    )
    (result,) = run_lamina(model, [image])
    assert (result[..., 2] == 9).all()
    assert len(np.unique(result[..., 1])) > 10


def test_detector_outputs_take_their_roles_from_the_operator():
    model, feed = samples.detector(order=(2, 3, 0, 1))
    assert_close(run_lamina(model, feed), run_litert(model, feed))


@pytest.mark.parametrize(
    "options",
    [
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True, "detections_per_class": 2},
        {"nms_score_threshold": 0.97},
    ],
)
def test_detections_are_packed_and_unused_slots_are_zero(options):
    model, feed = samples.detector(**options)
    *ours, count = run_lamina(model, feed)
    *theirs, boxes = run_litert(model, feed)
    used = int(boxes[0]) * options.get("max_classes_per_detection", 1)
    assert 0 < count[0] == boxes[0]
    for one, other in zip(ours, theirs, strict=True):
        assert one.shape == other.shape
        assert_close(one[:, :used], other[:, :used])
        assert not one[:, used:].any()


def test_signature_and_ports_are_as_litert_reports_them():
    model, (pictures,) = samples.free_batch()
    ours, theirs = lamina.Interpreter(model_content=model), litert_interpreter(model)
    assert (
        ours.get_signature_list()
        == theirs.get_signature_list()
        == {"flatten": {"inputs": ["picture"], "outputs": ["flat"]}}
    )
    for key in ("name", "index", "shape", "shape_signature"):
        np.testing.assert_array_equal(ours.get_input_details()[0][key], theirs.get_input_details()[0][key])
    assert_close(ours.get_signature_runner("flatten")(picture=pictures)["flat"], pictures.reshape(5, 12))


def test_free_dimension_starts_from_the_files_extent():
    builder = ModelBuilder()
    image = builder.input(Tensor(shape=(1, 96), fields={"shapeSignature": [1, -1]}))
    details = lamina.Interpreter(model_content=builder.finish(builder.operator("NEG", [image]))).get_input_details()[0]
    assert (details["shape"].tolist(), details["shape_signature"].tolist()) == ([1, 96], [1, -1])


def test_missing_and_repeated_names_become_distinct():
    builder = ModelBuilder()
    inputs = [builder.input(Tensor(shape=(1,), name=name)) for name in ("x", "x", "")]
    session = lamina.InferenceSession(builder.finish(builder.operator("ADD_N", inputs)))
    names = [port.name for port in session.get_inputs()]
    assert names == ["x", "x_1", "tensor_2"]
    assert session.run(None, {name: np.float32([10**i]) for i, name in enumerate(names)})[0] == 111


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_metadata_gives_labels_and_normalisation(compression):
    found = lamina.InferenceSession(samples.described(compression=compression)[0]).get_modelmeta().custom_metadata_map
    assert found.pop("TFLITE_METADATA")
    assert found == {
        "labels": samples.LABELS,
        "input_mean": "127.5",
        "input_std": "58.5,57,57.25",
        "input_colour": "rgb",
        "min_runtime_version": "1.5.0",
        "names.txt": samples.LABELS,
        "noms.txt": "chat\nchien\nours\n",
        "notes.txt": "none",
    }


def test_a_fixed_shape_is_resized_only_on_request(cli, tmp_path):
    window = table("Pool2DOptions", strideW=2, strideH=2, filterWidth=2, filterHeight=2)
    model = single_operator("MAX_POOL_2D", [Tensor(shape=(1, 4, 4, 3))], options=window)
    larger = np.random.default_rng(0).random((2, 6, 10, 3), np.float32)
    results = []
    for interpreter in (lamina.Interpreter(model_content=model), litert_interpreter(model)):
        index = interpreter.get_input_details()[0]["index"]
        interpreter.resize_tensor_input(index, larger.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(index, larger)
        interpreter.invoke()
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    np.testing.assert_array_equal(*results, strict=True)
    session = lamina.InferenceSession(model)
    with pytest.raises(lamina.ModelError, match="takes 1x4x4x3"):
        session.run(None, {session.get_inputs()[0].name: larger})
    (tmp_path / "m.tflite").write_bytes(model)
    assert "2x3x5x3" in cli("inspect", tmp_path / "m.tflite", "--shape", "2x6x10x3").stdout
