"""Bad input gives a clear error, and leaves no file."""

import resource
import signal

import numpy as np
import pytest
from PIL import Image
from small_networks import Network, examples

from support.pictures import synthetic_picture


def one_layer(shape=(1, 3, 12, 12)):
    net = Network(shape)
    return net.model(net.conv("x", shape[1], 64, 3, name="only"))


@pytest.fixture
def attempt(cli, tmp_path):
    """Quantises float.onnx with the folder "photos", in a folder of their own."""
    (tmp_path / "float.onnx").write_bytes(one_layer().SerializeToString())
    (tmp_path / "photos").mkdir()

    def run(*flags, photos=8, output="int8.onnx", model="float.onnx", status=1, **options):
        for seed in range(photos):
            Image.fromarray(synthetic_picture(20, 20, seed)).save(tmp_path / f"photos/{seed}.jpg")
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        arguments = [model, "--calib", "photos", "-o", output, "--preprocess", "unit", *flags]
        result = cli("quantize", *arguments, cwd=tmp_path, status=status, **options)
        assert not status or before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        return result

    return run


def test_an_empty_folder(attempt):
    assert "photos: the folder holds no" in attempt(photos=0).stderr


def test_unreadable_photos_are_named_and_the_rest_are_used(attempt, tmp_path):
    for name in ("empty.jpg", "text.png"):
        (tmp_path / "photos" / name).write_text("no picture" * (name == "text.png"))
    assert "none of the 2 inputs could be used" in attempt(photos=0).stderr
    result = attempt(status=0)
    assert "skipped photos/empty.jpg" in result.stderr and "skipped photos/text.png" in result.stderr
    assert "6 to calibrate, 2 held out" in result.stdout and "1 of 1 layers" in result.stdout


def test_the_file_records_its_preprocessing(cli, attempt, tmp_path):
    attempt(status=0)
    assert "recorded in the file" in cli("run", tmp_path / "int8.onnx", tmp_path / "photos/0.jpg").stdout


def test_one_photo_is_enough_but_earns_a_warning(attempt):
    assert "too few examples" in attempt(photos=1, status=0).stderr


def test_a_write_that_runs_out_of_room_keeps_the_old_file(attempt, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    (tmp_path / "int8.onnx").write_text("an older result")
    assert "int8.onnx: File too large" in attempt(preexec_fn=limit_files).stderr
    assert "/dev/full: No space left" in attempt(output="/dev/full").stderr


@pytest.mark.parametrize(
    ("output", "flags", "status", "message"),
    [
        ("./float.onnx", [], 2, "would replace an input"),
        ("photos/0.jpg", [], 2, "would replace an input"),
        ("int8.tflite", [], 2, "keeps its format"),
        ("missing/int8.onnx", [], 1, "missing/int8.onnx: No such file"),
        ("int8.onnx", ["--io", "uint8"], 2, "needs a TFLite model"),
        ("int8.onnx", ["--keep-float", "only,other"], 2, "is called 'other'"),
        ("int8.onnx", ["--keep-float", "only"], 2, "leaves no layer"),
    ],
)
def test_wrong_requests(attempt, output, flags, status, message):
    assert message in attempt(*flags, output=output, status=status).stderr


def test_an_int8_model_is_refused(attempt):
    attempt(status=0)
    assert "int8.onnx: it is quantised already" in attempt(model="int8.onnx", output="again.onnx").stderr


def test_a_model_with_no_weights_is_refused(quantise):
    net = Network()
    assert "no convolution" in quantise(net.model(net("Relu", "x")), examples(), status=1).stderr


def test_arrays_that_do_not_fit_are_skipped(quantise):
    inputs = examples()
    inputs[2][0, 0, 0, 0], inputs[5] = np.nan, inputs[5][:, :2]
    _, summary, stderr = quantise(one_layer(inputs[0].shape), inputs)
    assert len(summary["skipped"]) == 2 and "0002.npy: it holds a NaN" in stderr
