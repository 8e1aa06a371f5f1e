"""Faults that other quantisers and integer engines have shipped."""

import subprocess

import numpy as np
import pytest
from small_networks import Network, examples, results, save_examples, weights, worst_error

from support import BUILD, run_lamina, run_ort, single_node


def test_scores_survive_beside_pixel_coordinates(quantise):
    net = Network()
    boxes, scores = net("Split", net("Sigmoid", net.conv("x", 4, 6, 3, sizes=3)), [4, 2], axis=1, outputs=2)
    model, feed = net.model(net("Concat", net("Mul", boxes, 640.0), scores, axis=1)), examples(count=1, seed=9)
    wanted = run_ort(model, feed)[0][:, 4:]
    assert wanted.max() > 0.9
    for (got,) in results(quantise(model, examples()).path, feed):
        assert np.abs(got[:, 4:] - wanted).max() < 0.03
    assert "scores have collapsed" in quantise(model, examples(), "--head", "int8", status=1).stderr


@pytest.mark.parametrize("isa", ["reference", "portable", "avx2", None])
def test_sums_do_not_saturate(isa):
    x = np.full((1, 64, 4, 4), 255, np.uint8)
    model = single_node("ConvInteger", {"x": x}, {"w": np.full((8, 64, 1, 1), 127, np.int8)})
    assert (run_lamina(model, [x], isa=isa)[0] == 2_072_640).all()


@pytest.mark.parametrize("isa", ["reference", None])
@pytest.mark.parametrize(
    ("multiplier", "sums", "wanted"), [(0.29, [5, -5], [1, -1]), (0.5, [1, 3, -1, -3], [0, 2, 0, -2])]
)
def test_a_sum_is_rounded_once_and_halves_go_to_even(isa, multiplier, sums, wanted):
    x, one, zero = np.int8(sums).reshape(1, 1, 1, -1), np.float32(1), np.int8(0)
    constants = {
        "xs": np.float32(multiplier),
        "xz": zero,
        "w": np.int8([[[[1]]]]),
        "ws": one,
        "wz": zero,
        "ys": one,
        "yz": zero,
    }
    assert run_lamina(single_node("QLinearConv", {"x": x}, constants), [x], isa=isa)[0].ravel().tolist() == wanted


def test_tiny_and_zero_weights_keep_their_bias(quantise):
    net = Network()
    filters = weights(3, 4, 1, 1) * np.float32([1e-9, 0, 1]).reshape(3, 1, 1, 1)
    model = net.model(net("Conv", "x", filters, np.float32([2, -1, 0])))
    inputs = [2.55 * x for x in examples()]
    for (got,) in results(quantise(model, inputs).path, inputs[:1]):
        assert np.abs(got[0, :2] - np.float32([2, -1])[:, None, None]).max() < 0.05


def test_per_channel_is_no_worse_than_per_tensor(quantise):
    """A depthwise block as in MobileNetV3, whose normalisation all but switches some channels off."""
    net = Network()
    norm = np.float32([[2, 1e-8, 0.05, 1], [0.1, 1.5, 0.2, -0.1], [0, 0.1, 0, 0], [0.3, 1e-10, 1, 0.5]])
    model = net.model(net("Relu", net("BatchNormalization", net.conv("x", 4, 4, 3, group=4), *norm)))
    by_channel, by_tensor = (
        worst_error(model, quantise(model, examples(), *flags).path) for flags in ([], ["--per-tensor"])
    )
    assert by_channel <= by_tensor < 0.03


def test_relu_is_kept_under_symmetric_quantisation(quantise):
    net = Network((1, 1, 1, 2))
    one = np.float32([[[[1]]]])
    model, x = net.model(net("Conv", net("Relu", net("Conv", "x", one)), one)), np.float32([[[[-1, 1]]]])
    for (got,) in results(quantise(model, [x, -x] * 4, "--symmetric").path, [x]):
        assert got.ravel() == pytest.approx([0, 1], abs=0.02)


def test_padding_is_the_zero_point(quantise):
    net = Network()
    model = net.model(net("Conv", "x", np.ones((1, 4, 3, 3), np.float32), pads=[1] * 4))
    path = quantise(model, [np.abs(x) for x in examples()]).path
    for (got,) in results(path, [np.zeros(net.shape, np.float32)]):
        assert not got.any()


def test_memory_does_not_grow_with_the_examples(tmp_path):
    """Keeping 500 examples' activations would take 260 MB."""
    net = Network((1, 1, 64, 64))
    model = net.model(net.conv(net("Relu", net.conv("x", 1, 32)), 32, 1))
    (tmp_path / "float.onnx").write_bytes(model.SerializeToString())
    peaks = []
    for count in (32, 500):
        save_examples(tmp_path / str(count), examples(net.shape, count))
        command = [BUILD / "lamina", "quantize", "float.onnx", "--calib", str(count), "-o", "int8.onnx"]
        # A child of this process would start with its peak.
        timed = subprocess.run(["/usr/bin/time", "-f", "%M", *command], cwd=tmp_path, capture_output=True, check=True)
        peaks.append(int(timed.stderr.split()[-1]))
    assert peaks[1] < 1.1 * peaks[0]
