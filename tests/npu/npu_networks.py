"""Networks for calibrating and checking the NPU targets: int8 TFLite with seeded weights, or float ONNX."""

import numpy as np
from onnx import helper

from support import make_model
from support.tflite_builder import ModelBuilder, Tensor, constant, table

SAME, VALID = 0, 1
LINEAR, RELU, RELU6 = 0, 1, 3
SCALE = 0.05


class Net:
    """Each method adds an operator and returns its output. A node takes the name of its output."""

    def __init__(self, side, channels=3, seed=0, per_channel=False):
        self.builder, self.random, self.per_channel = ModelBuilder(), np.random.default_rng(seed), per_channel
        self.image = self.builder.input(Tensor(np.int8, (1, side, side, channels), scale=SCALE))

    def shape(self, x):
        return tuple(self.builder.graph.tensors[x].shape)

    def op(self, kind, inputs, shape=None, options=None, name=None, **encoding):
        name = name or f"{kind.lower()}_{len(self.builder.graph.operators)}"
        encoding = {"dtype": np.int8, "scale": SCALE, **encoding}
        output = Tensor(shape=shape or self.shape(inputs[0]), name=name, **encoding)
        return self.builder.operator(kind, inputs, [output], options)[0]

    def parameters(self, shape, axis):
        values = self.random.normal(0, self.random.uniform(12, 45), shape).round().clip(-127, 127)
        scale = self.random.uniform(0.001, 0.002, shape[axis] if self.per_channel else 1)
        bias = self.random.integers(-500, 500, shape[axis])
        return [constant(values, np.int8, scale=scale, axis=axis), constant(bias, np.int32, scale=scale * SCALE)]

    def strided(self, x, stride, channels):
        _, height, width, _ = self.shape(x)
        return 1, -(-height // stride), -(-width // stride), channels

    def conv(self, x, channels, kernel=1, stride=1, activation=RELU, name=None):
        options = table("Conv2DOptions", strideH=stride, strideW=stride, fusedActivationFunction=activation)
        weights = self.parameters((channels, kernel, kernel, self.shape(x)[3]), 0)
        return self.op("CONV_2D", [x, *weights], self.strided(x, stride, channels), options, name)

    def depthwise(self, x, kernel=3, stride=1):
        channels = self.shape(x)[3]
        fields = {"strideH": stride, "strideW": stride, "depthMultiplier": 1, "fusedActivationFunction": RELU6}
        inputs = [x, *self.parameters((1, kernel, kernel, channels), 3)]
        shape = self.strided(x, stride, channels)
        return self.op("DEPTHWISE_CONV_2D", inputs, shape, table("DepthwiseConv2DOptions", **fields))

    def pool(self, x, kernel, stride, kind="MAX_POOL_2D", name=None):
        options = table("Pool2DOptions", strideH=stride, strideW=stride, filterHeight=kernel, filterWidth=kernel)
        return self.op(kind, [x], self.strided(x, stride, self.shape(x)[3]), options, name)

    def mean(self, x):
        return self.op("MEAN", [x, [1, 2]], (1, 1, 1, self.shape(x)[3]), table("ReducerOptions", keepDims=True))

    def add(self, a, b, activation=LINEAR, name=None):
        return self.op("ADD", [a, b], None, table("AddOptions", fusedActivationFunction=activation), name)

    def mul(self, a, b, name=None):
        return self.op("MUL", [a, b], None, table("MulOptions"), name)

    def sigmoid(self, x, name=None):
        return self.op("LOGISTIC", [x], name=name, scale=1 / 256, zero_point=-128)

    def concat(self, parts, name=None):
        shape = (*self.shape(parts[0])[:3], sum(self.shape(part)[3] for part in parts))
        return self.op("CONCATENATION", parts, shape, table("ConcatenationOptions", axis=3), name)

    def halves(self, x, name):
        shape = (*self.shape(x)[:3], self.shape(x)[3] // 2)
        outputs = [Tensor(np.int8, shape, scale=SCALE, name=f"{name}_output_{i}") for i in range(2)]
        return self.builder.operator("SPLIT", [3, x], outputs, table("SplitOptions", numSplits=2))

    def enlarge(self, x, factor=2, kind="NEAREST_NEIGHBOR", name=None):
        _, height, width, channels = self.shape(x)
        size = [height * factor, width * factor]
        options = table("ResizeBilinearOptions" if kind == "BILINEAR" else "ResizeNearestNeighborOptions")
        return self.op(f"RESIZE_{kind}", [x, size], (1, *size, channels), options, name)

    def classify(self, x, classes):
        channels = self.shape(x)[3]
        x = self.op("RESHAPE", [self.mean(x), [1, channels]], (1, channels))
        inputs = [x, *self.parameters((classes, channels), 0)]
        return self.op("FULLY_CONNECTED", inputs, (1, classes), table("FullyConnectedOptions"))

    def softmax(self, x):
        return self.op("SOFTMAX", [x], None, table("SoftmaxOptions", beta=1.0), scale=1 / 256, zero_point=-128)

    def finish(self, *outputs):
        return self.builder.finish(outputs)


class OnnxNet:
    """Net's methods for a float ONNX model whose weights are zeros."""

    def __init__(self, side, channels=3):
        self.nodes, self.constants, self.image = [], {}, "image"
        self.input_shape, self.channels = (1, channels, side, side), {"image": channels}

    def op(self, kind, inputs, name=None, channels=None, outputs=1, **attributes):
        """An input that is not a name becomes a constant."""
        name = name or f"{kind}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else f"{name}/{i}" for i, value in enumerate(inputs)]
        self.constants |= {key: value for key, value in zip(names, inputs, strict=True) if not isinstance(value, str)}
        made = [f"{name}_output_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, name, **attributes))
        self.channels |= dict.fromkeys(made, channels or self.channels.get(names[0]))
        return made if outputs > 1 else made[0]

    def activate(self, x, activation):
        return x if activation == LINEAR else self.op("Relu", [x])

    def conv(self, x, channels, kernel=1, stride=1, activation=RELU, name=None):
        inputs = [x, zeros(channels, self.channels[x], kernel, kernel), zeros(channels)]
        y = self.op("Conv", inputs, name, channels, strides=[stride] * 2, pads=[kernel // 2] * 4)
        return self.activate(y, activation)

    def pool(self, x, kernel, stride, name=None):
        return self.op("MaxPool", [x], name, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[kernel // 2] * 4)

    def add(self, a, b, activation=LINEAR, name=None):
        return self.activate(self.op("Add", [a, b], name), activation)

    def mul(self, a, b, name=None):
        return self.op("Mul", [a, b], name)

    def sigmoid(self, x, name=None):
        return self.op("Sigmoid", [x], name)

    def concat(self, parts, name=None, axis=1):
        return self.op("Concat", parts, name, sum(self.channels[part] for part in parts), axis=axis)

    def halves(self, x, name):
        return self.op("Split", [x], name, self.channels[x] // 2, outputs=2, axis=1)

    def enlarge(self, x, name=None):
        return self.op("Resize", [x, "", np.float32([1, 1, 2, 2])], name)

    def classify(self, x, classes):
        x = self.op("Flatten", [self.op("GlobalAveragePool", [x])])
        return self.op("Gemm", [x, zeros(self.channels[x], classes), zeros(classes)])

    def finish(self, *outputs):
        inputs = {"image": (np.float32, self.input_shape)}
        return make_model(self.nodes, inputs, list(outputs), self.constants).SerializeToString()


def zeros(*shape):
    return np.zeros(shape, np.float32)


def resnet50(net):
    """Version 1.5, which strides in the 3x3 convolutions."""
    x = net.pool(net.conv(net.image, 64, 7, 2), 3, 2)
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.conv(net.conv(net.conv(x, width), width, 3, stride), 4 * width, activation=LINEAR)
            x = net.add(y, x if block else net.conv(x, 4 * width, 1, stride, LINEAR), RELU)
    return net.finish(net.classify(x, 1000))


def yolov8n(net, classes):
    """The outputs of its last convolutions, with the node names of Ultralytics' ONNX export."""

    def unit(x, scope, channels, kernel=1, stride=1):
        x = net.conv(x, channels, kernel, stride, LINEAR, f"/model.{scope}/conv/Conv")
        return net.mul(x, net.sigmoid(x, f"/model.{scope}/act/Sigmoid"), f"/model.{scope}/act/Mul")

    def c2f(x, scope, channels, repeats=1, shortcut=False):
        parts = net.halves(unit(x, f"{scope}/cv1", channels), f"/model.{scope}/Split")
        for i in range(repeats):
            y = unit(unit(parts[-1], f"{scope}/m.{i}/cv1", channels // 2, 3), f"{scope}/m.{i}/cv2", channels // 2, 3)
            parts.append(net.add(parts[-1], y, name=f"/model.{scope}/m.{i}/Add") if shortcut else y)
        return unit(net.concat(parts, f"/model.{scope}/Concat"), f"{scope}/cv2", channels)

    def join(a, b, scope, channels):
        return c2f(net.concat([a, b], f"/model.{scope}/Concat"), scope + 1, channels)

    stages = [unit(net.image, 0, 16, 3, 2)]
    for i, repeats in enumerate([1, 2, 2, 1]):
        stages.append(c2f(unit(stages[-1], 2 * i + 1, 32 << i, 3, 2), 2 * i + 2, 32 << i, repeats, shortcut=True))
    pools = [unit(stages[4], "9/cv1", 128)]
    for scope in ["m", "m_1", "m_2"]:
        pools.append(net.pool(pools[-1], 5, 1, name=f"/model.9/{scope}/MaxPool"))
    top = unit(net.concat(pools, "/model.9/Concat"), "9/cv2", 256)
    middle = join(net.enlarge(top, name="/model.10/Resize"), stages[3], 11, 128)
    levels = [join(net.enlarge(middle, name="/model.13/Resize"), stages[2], 14, 64)]
    levels.append(join(unit(levels[0], 16, 64, 3, 2), middle, 17, 128))
    levels.append(join(unit(levels[1], 19, 128, 3, 2), top, 20, 256))
    outputs = []
    for level, x in enumerate(levels):
        for branch, values in [("cv2", 64), ("cv3", classes)]:
            scope, width = f"22/{branch}.{level}/{branch}.{level}", max(64, values)
            y = unit(unit(x, f"{scope}.0", width, 3), f"{scope}.1", width, 3)
            outputs.append(net.conv(y, values, activation=LINEAR, name=f"/model.{scope}.2/Conv"))
    return outputs


def decoded_yolov8n(side, classes):
    net, anchors = OnnxNet(side), sum((side // stride) ** 2 for stride in (8, 16, 32))
    outputs = yolov8n(net, classes)

    def op(name, *inputs, **attributes):
        return net.op(name.split("/")[-1].split("_")[0], inputs, f"/model.22/{name}", **attributes)

    def gather(name, parts, values, first):
        rows = [op(f"Reshape_{first + i}", x, np.int64([1, values, -1])) for i, x in enumerate(parts)]
        return op(name, *rows, axis=2)

    bins = op("dfl/Reshape", gather("Concat", outputs[::2], 64, 0), np.int64([1, 4, 16, anchors]))
    bins = op("dfl/Softmax", op("dfl/Transpose", bins, perm=[0, 2, 1, 3]), axis=1)
    sides = op("dfl/Reshape_1", op("dfl/conv/Conv", bins, zeros(1, 16, 1, 1)), np.int64([1, 4, anchors]))
    low = op("Sub", zeros(1, 2, anchors), op("Slice", sides, *np.int64([[0], [2], [1]])))
    high = op("Add_1", zeros(1, 2, anchors), op("Slice_1", sides, *np.int64([[2], [4], [1]])))
    centres = op("Div_1", op("Add_2", low, high), np.float32(2))
    boxes = op("Mul_2", op("Concat_2", centres, op("Sub_1", high, low), axis=1), zeros(1, anchors))
    return net.finish(op("Concat_3", boxes, op("Sigmoid", gather("Concat_1", outputs[1::2], classes, 3)), axis=1))


def mobilenet_v2_stages(net, width=1.0, halvings=5):
    """The output of each group of blocks. Past `halvings`, strides are dropped, as a segmenter's dilations allow."""
    stages = [net.conv(net.image, int(32 * width), 3, 2, RELU6)]
    for channels, blocks, stride in [
        (16, 1, 1),
        (24, 2, 2),
        (32, 3, 2),
        (64, 4, 2),
        (96, 3, 1),
        (160, 3, 2),
        (320, 1, 1),
    ]:
        x, halvings = stages[-1], halvings - (stride == 2)
        for block in range(blocks):
            y = net.conv(x, 6 * net.shape(x)[3], activation=RELU6) if channels > 16 else x
            y = net.depthwise(y, 3, stride if halvings > 0 and not block else 1)
            y = net.conv(y, round(channels * width), activation=LINEAR)
            x = net.add(x, y) if block else y
        stages.append(x)
    return stages


def ssd_fpnlite(side, classes):
    """On MobileNetV2, up to its predictions, as TensorFlow's detection API configures it."""
    net = Net(side)
    stages = mobilenet_v2_stages(net)

    def separable(x, channels=128, stride=1):
        return net.conv(net.depthwise(x, 3, stride), channels)

    levels = [net.conv(net.conv(stages[7], 1280), 128)]
    for skip in stages[5], stages[3]:
        levels.insert(0, separable(net.add(net.enlarge(levels[0]), net.conv(skip, 128))))
    for _ in range(2):
        levels.append(separable(levels[-1], stride=2))
    for _ in range(4):
        levels = [separable(x) for x in levels]
    return net.finish(*(separable(x, 6 * values) for x in levels for values in (4, classes + 1)))


def deeplab_v3(side, classes):
    """On MobileNetV2 at half width, with an output stride of 8."""
    net = Net(side)
    x = mobilenet_v2_stages(net, 0.5, halvings=3)[-1]
    pooled = net.enlarge(net.conv(net.mean(x), 256), net.shape(x)[1], "BILINEAR")
    x = net.conv(net.conv(net.concat([pooled, net.conv(x, 256)]), 256), classes, activation=LINEAR)
    return net.finish(net.enlarge(x, side // (net.shape(x)[1] - 1), "BILINEAR"))


def plain_block(net, x, channels, stride):
    x = net.op("LEAKY_RELU", [net.conv(x, channels, 3, activation=LINEAR)], None, table("LeakyReluOptions", alpha=0.1))
    return net.pool(x, 2, 2) if stride > 1 else x


def residual_block(net, x, channels, stride):
    y = net.conv(net.conv(x, channels, 3, stride), channels, 3, activation=LINEAR)
    return net.add(y, x if net.shape(x) == net.shape(y) else net.conv(x, channels, 1, stride, LINEAR), RELU)


def separable_block(net, x, channels, stride):
    return net.conv(net.depthwise(x, 3, stride), 2 * channels, activation=RELU6)


def inverted_block(net, x, channels, stride):
    y = net.conv(x, net.shape(x)[3] * int(net.random.choice([3, 4, 6])), activation=RELU6)
    y = net.depthwise(y, int(net.random.choice([3, 3, 5])), stride)
    if net.random.random() < 0.3:
        gate = net.conv(net.conv(net.mean(y), channels // 2), net.shape(y)[3], activation=LINEAR)
        y = net.op("HARD_SWISH", [net.mul(y, net.sigmoid(gate))])
    y = net.conv(y, channels, activation=LINEAR)
    return net.add(x, y) if net.shape(x) == net.shape(y) else y


def fire_block(net, x, channels, stride):
    x = net.conv(net.pool(x, 3, 2) if stride > 1 else x, channels // 2)
    return net.concat([net.conv(x, channels), net.conv(x, channels, 3)])


def swish_block(net, x, channels, stride):
    for kernel, step in [(3, stride), (1, 1)]:
        x = net.conv(x, channels, kernel, step, LINEAR)
        x = net.mul(x, net.sigmoid(x))
    return x


BLOCKS = [plain_block, residual_block, separable_block, inverted_block, fire_block, swish_block]


def seeded(seed):
    """A classifier or, for every fourth seed, a segmenter. The seed picks its family, size and depth."""
    random = np.random.default_rng(seed)
    net = Net(int(random.choice([64, 96, 128, 160, 192, 224])), seed=seed, per_channel=True)
    width = int(random.choice([8, 12, 16, 24]))
    stages = [net.conv(net.image, width, 3, 2)]
    for stage in range(4):
        x = stages[-1]
        for index in range(random.integers(1, 4)):
            x = BLOCKS[seed % len(BLOCKS)](net, x, width << stage, 1 if index else 2)
        stages.append(x)
    if seed % 4 != 3:
        return net.finish(net.softmax(net.classify(x, int(random.choice([10, 100, 1000])))))
    for skip in stages[3:0:-1]:
        x = net.enlarge(net.conv(x, net.shape(skip)[3]), kind=random.choice(["BILINEAR", "NEAREST_NEIGHBOR"]))
        x = net.conv(net.concat([x, skip]), net.shape(skip)[3], 3)
    return net.finish(net.softmax(net.conv(x, 8, activation=LINEAR)))
