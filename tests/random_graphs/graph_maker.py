"""Seeded random ONNX graphs in the style of small vision networks, in float or as QDQ int8."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper

from support import make_model

MACS_PER_LAYER = 600_000
ELEMENTS = 24_000
CHANNELS = (1, 2, 3, 4, 8, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 72, 96)


@dataclass(frozen=True)
class Value:
    """A float tensor. In an int8 graph it has just been dequantised, with `encoding`: a scale and a zero point."""

    name: str
    shape: tuple
    encoding: tuple | None = None


class RandomGraph:
    """`model()` is the graph of `seed`, and `feed` its input. Values stay near 1, so nothing is calibrated."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.quantised = seed % 2 == 1
        self.stored_type = self.pick(np.int8, np.uint8)
        self.nodes, self.constants = [], {}
        self.stored = {}  # the outputs of QuantizeLinear
        self.values = [self._input()]
        for _ in range(self.between(1, 6)):
            source = self.values[-1] if self.chance(0.8) else self.pick(*self.values)
            self.values.append(self.random.choices(list(LAYERS), list(LAYERS.values()))[0](self, source))
        self.outputs = self._outputs()

    def model(self):
        return make_model(self.nodes, self.feed, self.outputs, self.constants, opset=22)

    def exposed_model(self):
        """With every quantised tensor as a further output."""
        return make_model(self.nodes, self.feed, self.outputs | self.stored, self.constants, opset=22)

    def layered_model(self):
        """Gives every quantised tensor, but reads each as an input, `given_<name>`, so that errors do not compound."""
        nodes = [
            helper.make_node(node.op_type, [f"given_{node.input[0]}", *node.input[1:]], node.output)
            if node.op_type == "DequantizeLinear" and node.input[0] in self.stored
            else node
            for node in self.nodes
        ]
        given = {f"given_{name}": kind for name, kind in self.stored.items()}
        return make_model(nodes, self.feed | given, self.stored, self.constants, opset=22)

    # ---- Choices ----

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, low, high):
        return self.random.randint(low, high)

    def channels(self, most=100):
        count = self.pick(*CHANNELS) if self.chance(0.6) else self.between(1, 100)
        return count if count <= most else self.between(1, max(most, 1))

    def normal(self, shape, deviation=1.0):
        return (deviation * self.numbers.standard_normal(shape)).astype(np.float32)

    # ---- Building ----

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array)
        return name

    def node(self, op, *inputs, outputs=1, **attributes):
        """Takes values, names and arrays, and gives a name or a list of them."""
        names = [x if isinstance(x, str) else x.name if isinstance(x, Value) else self.constant(x) for x in inputs]
        results = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def encoding(self):
        zero = self.pick(0, 128, self.between(0, 255), self.between(96, 160), self.between(96, 160))
        return np.float32(self.random.uniform(0.01, 0.04)), self.stored_type(zero + np.iinfo(self.stored_type).min)

    def finish(self, name, shape, like=None):
        """A layer's result. In an int8 graph it is quantised, usually as `like` is if the layer only moves values."""
        if not self.quantised:
            return Value(name, tuple(shape))
        encoding = like.encoding if like and self.chance(0.8) else self.encoding()
        stored = self.node("QuantizeLinear", name, *encoding)
        self.stored[stored] = (self.stored_type, tuple(shape))
        return Value(self.node("DequantizeLinear", stored, *encoding), tuple(shape), encoding)

    def operand(self, array):
        """A constant for an element-wise operator."""
        if not self.quantised:
            return array
        scale = np.float32(max(np.abs(array).max(), 1e-3) / 127)
        return self.node("DequantizeLinear", np.rint(array / scale).astype(np.int8), scale, np.int8(0))

    def parameters(self, x, shape, depth, axis=0, biased=True):
        """Weights whose output channels lie along `axis`, and perhaps a bias."""
        count = shape[axis]
        weights, bias = self.normal(shape, depth**-0.5), self.normal(count, 0.5)
        wanted = 2 if biased and self.chance(0.8) else 1
        if not self.quantised:
            return [weights, bias][:wanted]
        scale_shape = self.pick((), (count,)) if count > 1 else ()
        scale = (self.numbers.uniform(0.015, 0.03, scale_shape) * depth**-0.5).astype(np.float32)
        dtype = self.pick(np.int8, np.int8, np.uint8)
        zero = np.zeros(scale_shape, dtype) if dtype == np.int8 else self.numbers.integers(100, 156, scale_shape, dtype)
        along = [-1 if i == axis else 1 for i in range(len(shape))]
        stored = np.rint(weights / scale.reshape(along)) + zero.reshape(along)
        stored = stored.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        names = [self.node("DequantizeLinear", stored, scale, zero, axis=axis)]
        if wanted == 2:
            scale = scale * x.encoding[0]
            names.append(self.node("DequantizeLinear", np.rint(bias / scale).astype(np.int32), scale, axis=0))
        return names

    def _input(self):
        batch, channels = self.pick(1, 1, 1, 1, 2, 3), self.pick(3, self.channels(), self.channels())
        side = min(math.isqrt(ELEMENTS // (batch * channels)), self.pick(8, 20, 40))
        shape = (batch, channels, self.between(1, side), self.between(1, side))
        if self.chance(0.8):
            self.feed = {"x": self.normal(shape)}
            return self.finish("x", shape)
        self.feed = {"x": self.normal(permuted(shape, (0, 2, 3, 1)))}
        return transpose(self, self.finish("x", self.feed["x"].shape), (0, 3, 1, 2))

    def _outputs(self):
        last = self.values[-1]
        chosen = [self.pick(classifier, detection_head, channels_last)(self, last) if self.chance(0.3) else last]
        read = {name for node in self.nodes for name in node.input}
        chosen += [value for value in self.values[1:] if value.name not in read]
        outputs = {value.name: (np.float32, value.shape) for value in chosen}
        if self.quantised:
            return outputs | {name: kind for name, kind in self.stored.items() if self.chance(0.08)}
        inner = [node.output[0] for node in self.nodes if self.chance(0.06)]
        return dict.fromkeys(inner, (np.float32, None)) | outputs


def permuted(shape, order):
    return tuple(shape[axis] for axis in order)


def ints(*values):
    return np.array(values, np.int64)


# ---- Layers. Each takes an NCHW value and gives one. ----


def transpose(g, x, order):
    return g.finish(g.node("Transpose", x, perm=order), permuted(x.shape, order), x)


def reshape(g, x, *shape):
    return g.finish(g.node("Reshape", x, ints(*shape)), shape, x)


def activation(g, x):
    kind = g.pick("Relu", "Relu6", "Clip", "LeakyRelu", "PRelu", "SiLU", "HardSwish", "Gate", "Other")
    if kind in ("SiLU", "Gate"):
        gate = g.node("Sigmoid", x) if kind == "SiLU" else g.node("HardSigmoid", x, alpha=g.pick(0.2, 1 / 6))
        name = g.node("Mul", *g.random.sample([x, g.finish(gate, x.shape)], 2))
    elif kind in ("Relu6", "Clip"):
        name = g.node("Clip", x, *np.float32([0, 6] if kind == "Relu6" else [-g.random.random(), 1.5]))
    elif kind == "LeakyRelu":
        name = g.node(kind, x, alpha=g.pick(0.01, 0.1, 0.2, 1.5, -0.5))
    elif kind == "PRelu":
        name = g.node(kind, x, g.operand(g.normal((x.shape[1], 1, 1), 0.5)))
    else:
        others = ("Sigmoid", "HardSigmoid", "Tanh", "Gelu", "Elu", "Mish", "Erf", "Abs", "Neg", "Softplus")
        name = g.node(g.pick(*others) if kind == "Other" else kind, x)
    return g.finish(name, x.shape)


def window(g, x, kernel, stride, dilation=(1, 1), pooling=False):
    """Attributes of a window that fits, and the extents that it gives."""
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    attributes = {"kernel_shape": kernel, "strides": stride}
    if dilation != (1, 1):
        attributes["dilations"] = dilation
    elif g.chance(0.15) and min(kernel) >= max(stride):
        extents = [-(-size // step) for size, step in zip(x.shape[2:], stride, strict=True)]
        return attributes | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}, extents
    pads = [r // 2 for r in reach] * 2 if g.chance(0.6) else [g.between(0, k - pooling) for k in kernel * 2]
    extents = []
    for axis, size in enumerate(x.shape[2:]):
        if size + pads[axis] + pads[axis + 2] < reach[axis]:
            pads[axis] = pads[axis + 2] = reach[axis] // 2
        extents.append((size + pads[axis] + pads[axis + 2] - reach[axis]) // stride[axis] + 1)
    return attributes | {"pads": pads}, extents


def epilogue(g, name, shape):
    if not g.quantised and g.chance(0.15):
        scale, bias, mean, variance = (g.numbers.uniform(0.5, 1.5, shape[1]).astype(np.float32) for _ in range(4))
        name = g.node("BatchNormalization", name, scale, bias, mean, variance)
    if g.chance(0.25):
        name = g.node("Relu", name)
    y = g.finish(name, shape)
    return activation(g, y) if g.chance(0.4) else y


def convolve(g, x, channels, attributes, extents, groups=1):
    shape = (channels, x.shape[1] // groups, *attributes["kernel_shape"])
    name = g.node("Conv", x, *g.parameters(x, shape, math.prod(shape[1:])), group=groups, **attributes)
    return epilogue(g, name, (x.shape[0], channels, *extents))


def affordable_channels(g, x, extents, depth):
    pixels = x.shape[0] * math.prod(extents)
    return g.channels(min(ELEMENTS // pixels, MACS_PER_LAYER // (pixels * depth)))


def any_window(g, x):
    pair = lambda *sizes: (g.pick(*sizes),) * 2 if g.chance(0.8) else (g.pick(*sizes), g.pick(*sizes))  # noqa: E731
    return window(g, x, pair(3, 3, 3, 3, 1, 2, 4, 5, 5, 7), pair(1, 1, 1, 2, 2, 3), pair(1, 1, 1, 1, 1, 2, 3))


def conv(g, x):
    attributes, extents = any_window(g, x)
    groups = g.pick(*(n for n in range(1, 9) if x.shape[1] % n == 0)) if g.chance(0.3) else 1
    channels = affordable_channels(g, x, extents, x.shape[1] // groups * math.prod(attributes["kernel_shape"]))
    return convolve(g, x, max(channels // groups, 1) * groups, attributes, extents, groups)


def pointwise(g, x, channels=None):
    channels = channels or affordable_channels(g, x, x.shape[2:], x.shape[1])
    return convolve(g, x, channels, {"kernel_shape": (1, 1)}, x.shape[2:])


def depthwise(g, x):
    multiplier = g.pick(2, 3) if g.chance(0.15) and x.shape[1] <= 48 else 1
    return convolve(g, x, x.shape[1] * multiplier, *any_window(g, x), x.shape[1])


def transposed_conv(g, x):
    if math.prod(x.shape) > ELEMENTS // 8:
        return pointwise(g, x)
    kernel, stride = g.pick((2, 2), (2, 2), (4, 2), (3, 2), (3, 1), (1, 2), (3, 3))
    pad, extra = g.between(0, (kernel - 1) // 2), g.between(0, stride - 1)
    extents = [(size - 1) * stride + kernel - 2 * pad + extra for size in x.shape[2:]]
    channels = affordable_channels(g, x, extents, x.shape[1] * 2)
    parameters = g.parameters(x, (x.shape[1], channels, kernel, kernel), x.shape[1] * 2, axis=1)
    name = g.node("ConvTranspose", x, *parameters, strides=[stride] * 2, pads=[pad] * 4, output_padding=[extra] * 2)
    return epilogue(g, name, (x.shape[0], channels, *extents))


def combine(g, op, a, b):
    name = g.node(op, *g.random.sample([a, b], 2))
    return g.finish(g.node("Relu", name) if g.chance(0.2) else name, a.shape)


def excite(g, x):
    pooled = global_pool(g, x)
    gate = pointwise(g, pointwise(g, pooled, g.channels(24)), x.shape[1])
    return combine(g, "Mul", x, g.finish(g.node(g.pick("Sigmoid", "HardSigmoid"), gate), gate.shape))


def inverted_residual(g, x):
    y = pointwise(g, x) if g.chance(0.8) else x
    kernel, stride = g.pick(3, 3, 5), g.pick(1, 1, 2)
    y = convolve(g, y, y.shape[1], *window(g, y, (kernel, kernel), (stride, stride)), y.shape[1])
    y = pointwise(g, excite(g, y) if g.chance(0.15) else y, x.shape[1] if g.chance(0.7) else None)
    return combine(g, "Add", x, y) if y.shape == x.shape else y


def residual(g, x):
    twins = [value for value in g.values if value.shape == x.shape]
    if g.chance(0.4):
        return combine(g, g.pick("Add", "Add", "Sub", "Mul", "Max", "Min"), x, g.pick(*twins))
    y = pointwise(g, x, affordable_channels(g, x, x.shape[2:], 9 * x.shape[1]))
    return combine(g, "Add", x, convolve(g, y, x.shape[1], {"kernel_shape": (3, 3), "pads": [1] * 4}, x.shape[2:]))


def with_constant(g, x):
    shape = g.pick((), (1,), (x.shape[1], 1, 1), (1, x.shape[1], 1, 1), x.shape[3:], x.shape[2:], x.shape[1:])
    magnitude = g.numbers.uniform(0.5, 1.5, shape) * g.numbers.choice([-1, 1], shape)
    op, operands = g.pick("Add", "Sub", "Mul", "Div"), [x, g.operand(np.asarray(magnitude, np.float32))]
    return g.finish(g.node(op, *(operands if op == "Div" else g.random.sample(operands, 2))), x.shape)


def pool(g, x):
    kernel, stride = g.pick(2, 2, 3, 3, 5), g.pick(1, 2, 2)
    attributes, extents = window(g, x, (kernel, kernel), (stride, stride), pooling=True)
    if "pads" in attributes and g.chance(0.2):
        attributes["ceil_mode"] = 1
        for axis, size in enumerate(x.shape[2:]):
            before, after = attributes["pads"][axis::2]
            extents[axis] += (size + before + after - kernel) % stride > 0 and extents[axis] * stride < size + before
    shape = (*x.shape[:2], *extents)
    if g.chance(0.6):
        return g.finish(g.node("MaxPool", x, **attributes), shape, x)
    return g.finish(g.node("AveragePool", x, count_include_pad=g.between(0, 1), **attributes), shape)


def global_pool(g, x):
    op = g.pick("GlobalAveragePool", "GlobalAveragePool", "ReduceMean", "GlobalMaxPool")
    return g.finish(g.node(op, x, *[ints(2, 3)] * (op == "ReduceMean")), (*x.shape[:2], 1, 1))


def resize(g, x):
    if math.prod(x.shape) > ELEMENTS // 2:
        return pool(g, x)
    if g.chance(0.5):
        factor = g.pick(2, 2, 3)
        scales = np.float32([1, 1, factor, factor])
        name = g.node("Resize", x, "", scales, nearest_mode="floor", coordinate_transformation_mode="asymmetric")
        return g.finish(name, (*x.shape[:2], *(size * factor for size in x.shape[2:])), x)
    shape = (*x.shape[:2], *(g.pick(2 * size, g.between(2, 2 * size)) for size in x.shape[2:]))
    transform = g.pick("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel")
    name = g.node("Resize", x, "", "", ints(*shape), mode="linear", coordinate_transformation_mode=transform)
    return g.finish(name, shape, x)


def pad(g, x):
    mode = g.pick("constant", "constant", "constant", "edge", "reflect")
    begin, end = ([0, 0, *(g.between(0, min(2, size - 1)) for size in x.shape[2:])] for _ in range(2))
    if mode == "constant" and g.chance(0.2):
        end[1] = g.between(1, 8)
    shape = [sum(sizes) for sizes in zip(x.shape, begin, end, strict=True)]
    y = g.finish(g.node("Pad", x, ints(*begin, *end), mode=mode), shape, x)
    return g.pick(conv, depthwise, pool)(g, y) if g.chance(0.7) else y


def with_extent(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


def concat(g, parts, axis):
    shape = with_extent(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return g.finish(g.node("Concat", *parts, axis=axis), shape, parts[0])


def branches(g, x):
    axis = g.pick(1, 1, 1, 1, 2, 3, 0)
    fitting = [value for value in g.values if with_extent(value.shape, axis, 0) == with_extent(x.shape, axis, 0)]
    makers = (lambda: pointwise(g, x, None if axis == 1 else x.shape[1]), lambda: activation(g, x))
    count = g.between(2, 3) if math.prod(x.shape) < ELEMENTS else 1
    return concat(g, [g.pick(*fitting) if g.chance(0.35) else g.pick(*makers)() for _ in range(count)], axis)


def neck(g, x):
    """Down, and up again to join what went before."""
    if x.shape[2] % 2 or x.shape[3] % 2 or math.prod(x.shape) > ELEMENTS // 2 or math.prod(x.shape[2:]) > 400:
        return branches(g, x)
    halved = [size // 2 for size in x.shape[2:]]
    y = convolve(g, x, g.between(32, 40), {"kernel_shape": (2, 2), "strides": (2, 2)}, halved)
    y = g.finish(g.node("Resize", y, "", np.float32([1, 1, 2, 2])), (*y.shape[:2], *x.shape[2:]), y)
    return pointwise(g, concat(g, g.random.sample([x, y], 2), 1))


def split(g, x):
    axis = g.pick(1, 1, 1, 2, 3)
    if x.shape[axis] < 2:
        return branches(g, x)
    first = g.pick(x.shape[axis] // 2, g.between(1, x.shape[axis] - 1))
    sizes = (first, x.shape[axis] - first)
    names = g.node("Split", x, ints(*sizes), axis=axis, outputs=2)
    a, b = (g.finish(name, with_extent(x.shape, axis, size), x) for name, size in zip(names, sizes, strict=True))
    g.values += [a, b]
    return concat(g, g.random.sample([a, b, residual(g, b)], g.between(2, 3)), axis)


def crop(g, x):
    axis, step = g.between(1, 3), g.pick(1, 1, 2, -1)
    start = g.between(0, x.shape[axis] - 1)
    end = g.pick(2**63 - 1, g.between(start + 1, x.shape[axis])) if step > 0 else -(2**63)
    shape = with_extent(x.shape, axis, len(range(x.shape[axis])[start:end:step]))
    return g.finish(g.node("Slice", x, ints(start), ints(end), ints(axis), ints(step)), shape, x)


def shuffle(g, x):
    batch, channels, height, width = x.shape
    if channels % 4 == 0 and g.chance(0.4):
        name = g.node("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
        return g.finish(name, (batch, channels // 4, 2 * height, 2 * width), x)
    if channels % 2 == 0 and g.chance(0.6):
        return reshape(
            g, transpose(g, reshape(g, x, batch, 2, channels // 2, height, width), (0, 2, 1, 3, 4)), *x.shape
        )
    return transpose(g, x, (0, *g.random.sample([1, 2, 3], 3)))


def token_mixer(g, x):
    """Channels last for a while, as in ConvNeXt and in vision transformers."""
    y = channels_last(g, x)
    if not g.quantised and x.shape[1] >= 8 and g.chance(0.5):
        y = replace(y, name=g.node("LayerNormalization", y, g.normal(x.shape[1]), g.normal(x.shape[1]), epsilon=0.01))
    channels = affordable_channels(g, x, x.shape[2:], x.shape[1])
    weights = g.parameters(y, (x.shape[1], channels), x.shape[1], axis=1, biased=False)
    y = g.finish(g.node("MatMul", y, *weights), (*y.shape[:3], channels))
    if g.chance(0.6):
        y = g.finish(g.node("Add", y, g.operand(g.normal(channels, 0.5))), y.shape)
    return transpose(g, y, (0, 3, 1, 2))


def attention(g, x):
    """Among the pixels of each row, or its channels."""
    y = channels_last(g, x) if g.chance(0.7) else x
    tokens, depth = y.shape[2:]
    shape = (*y.shape[:3], tokens)
    if g.quantised or math.prod(shape) > 4 * ELEMENTS:
        return token_mixer(g, x)
    y = replace(y, name=g.node("Tanh", y))
    scale, keys, early = np.float32(depth**-0.5), transpose(g, y, (0, 1, 3, 2)), g.chance(0.5)
    scores = g.node("MatMul", g.node("Mul", y, scale) if early else y, keys)
    scores = scores if early else g.node("Div", scores, 1 / scale)
    for _ in range(g.pick(0, 0, 1, 2, 3)):
        scores = g.node("Add", scores, g.normal(shape[g.between(0, 3) :]))
    return transpose(g, replace(y, name=g.node("MatMul", g.node("Softmax", scores), y)), (0, 3, 1, 2))


LAYERS = {
    conv: 8,
    pointwise: 5,
    depthwise: 5,
    inverted_residual: 5,
    residual: 4,
    activation: 2,
    with_constant: 2,
    transposed_conv: 1,
    excite: 1,
    pool: 3,
    resize: 2,
    pad: 2,
    branches: 3,
    neck: 2,
    split: 2,
    crop: 1,
    shuffle: 2,
    token_mixer: 1,
    attention: 1,
}

# ---- Heads ----


def channels_last(g, x):
    return transpose(g, x, (0, 2, 3, 1))


def classifier(g, x):
    x = global_pool(g, x) if math.prod(x.shape) > 2000 or g.chance(0.7) else x
    depth, classes, flipped = math.prod(x.shape[1:]), g.channels(), g.between(0, 1)
    y = g.finish(g.node("Flatten", x), (x.shape[0], depth), x)
    parameters = g.parameters(y, (classes, depth) if flipped else (depth, classes), depth, axis=1 - flipped)
    y = g.finish(g.node("Gemm", y, *parameters, transB=flipped), (x.shape[0], classes))
    return g.finish(g.node("Softmax", y), y.shape) if not g.quantised and g.chance(0.5) else y


def detection_head(g, x):
    sources = [x, g.pick(*(value for value in g.values if value.shape[0] == x.shape[0]))]
    maps = [pointwise(g, source, 12) for source in sources]
    return concat(g, [reshape(g, channels_last(g, y), y.shape[0], 2 * math.prod(y.shape[2:]), 6) for y in maps], 1)
