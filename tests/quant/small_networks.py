"""Small float networks, inputs for them, and the error of what they become."""

import numpy as np
from onnx import helper

from support import make_model, relative_error, run_lamina, run_litert, run_ort

SHAPE = (1, 4, 12, 12)


def examples(shape=SHAPE, count=16, seed=0):
    return list(np.random.default_rng(seed).uniform(-1, 1, (count, *shape)).astype(np.float32))


def save_examples(folder, arrays):
    folder.mkdir(parents=True)
    for index, array in enumerate(arrays):
        np.save(folder / f"{index:04}.npy", array)


def weights(*shape, seed=1):
    """They keep a signal's size."""
    return (np.random.default_rng(seed).normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


class Network:
    """An ONNX graph of the input "x". Arrays among a node's inputs become constants."""

    def __init__(self, shape=SHAPE):
        self.shape, self.nodes, self.constants = shape, [], {}

    def __call__(self, op, *inputs, name=None, outputs=1, **attributes):
        name, names = name or f"{op}{len(self.nodes)}", []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants[names[-1]] = np.float32(value) if isinstance(value, float) else np.asarray(value)
        results = [f"{name}:{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def conv(self, x, ins, outs, kernel=1, group=1, sizes=1, **more):
        """`sizes` multiplies each output channel."""
        sizes = np.float32(np.broadcast_to(sizes, outs))
        filters = weights(outs, ins // group, kernel, kernel, seed=len(self.nodes)) * sizes[:, None, None, None]
        return self("Conv", x, filters, weights(outs) * sizes / 4, group=group, pads=[kernel // 2] * 4, **more)

    def silu(self, x):
        return self("Mul", x, self("Sigmoid", x))

    def model(self, *outputs, opset=17):
        return make_model(self.nodes, {"x": (np.float32, self.shape)}, outputs, self.constants, opset)


def results(path, feed):
    """From Lamina, and from both kernel sets of the format's own engine."""
    if path.suffix == ".tflite":
        return [run_lamina(path, feed), run_litert(path, feed), run_litert(path, feed, "BUILTIN_REF")]
    return [run_lamina(path, feed), run_ort(path, feed), run_ort(path, feed, optimise=True)]


def worst_error(model, path, feed=None):
    """Of any output in any engine, by default on an input that calibration has not seen."""
    feed = feed or examples(count=1, seed=9)
    wanted = (run_litert if path.suffix == ".tflite" else run_ort)(model, feed)
    return max(relative_error(*pair) for got in results(path, feed) for pair in zip(got, wanted, strict=True))
