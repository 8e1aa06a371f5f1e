"""One or more small cases of every supported builtin, stated in real numbers so that they can be given in any type."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from support.tflite_builder import table

ALL, SIGNED, BYTES, FLOAT = "float32 int8 uint8 int16", "float32 int8 int16", "float32 int8 uint8", "float32"
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
_random = np.random.default_rng(0)


@dataclass
class Real:
    """An operand that takes the case's type. Its role is "input", "constant", "weights" or "bias"."""

    values: np.ndarray
    role: str = "input"
    axis: int = 0


@dataclass
class Fed:
    """A graph input that keeps its own type."""

    values: np.ndarray


@dataclass
class Case:
    name: str
    inputs: list
    options: object = None
    types: str = ALL
    outputs: list = field(default_factory=lambda: [Real])
    moves: bool = False  # every real tensor has the same quantisation
    kernels: str = "BUILTIN_REF"


def x(*shape, low=-3.0, high=4.0, role="input", axis=0):
    return Real(_random.uniform(low, high, shape).astype(np.float32), role, axis)


def positive(*shape):
    return x(*shape, low=0.5)


def weights(*shape, axis=0):
    return x(*shape, low=-1, high=1, role="weights", axis=axis)


def bias(count):
    return x(count, role="bias")


def fed(values, dtype=np.int32):
    return Fed(np.asarray(values, dtype))


def flags(*shape):
    return Fed(_random.random(shape) > 0.5)


def window(kind, padding, strides=(1, 1), **more):
    return table(kind + "Options", padding=padding, strideH=strides[0], strideW=strides[1], **more)


def elementwise():
    unary = {
        ALL: "LOGISTIC TANH RELU RELU6",
        SIGNED: "ABS EXP",
        BYTES: "HARD_SWISH RELU_N1_TO_1 RELU_0_TO_1",
        "float32 int8": "ELU",
        FLOAT: "NEG SIN COS FLOOR CEIL ROUND SIGN SQUARE ZEROS_LIKE",
    }
    for types, names in unary.items():
        yield from (Case(name, [x(2, 5, 7)], types=types) for name in names.split())
    yield from (Case(name, [positive(3, 9)], types=SIGNED) for name in ("LOG", "SQRT", "RSQRT"))
    yield Case("LEAKY_RELU", [x(4, 9)], table("LeakyReluOptions", alpha=0.1))
    for approximate in (False, True):
        yield Case("GELU", [x(4, 9)], table("GeluOptions", approximate=approximate), BYTES)
    yield Case("PRELU", [x(1, 3, 4, 5), x(1, 1, 5, low=-0.5, high=0.5, role="constant")], types=BYTES)
    for name, activation in product(("ADD", "SUB", "MUL"), (0, RELU, RELU_N1_TO_1, RELU6)):
        options = table(name.title() + "Options", fusedActivationFunction=activation)
        options.potScaleInt16 = False
        yield Case(name, [x(2, 3, 4, 5), x(3, 1, 5)], options)
    yield Case("DIV", [x(4, 5), positive(5)], table("DivOptions", fusedActivationFunction=RELU), "float32 uint8")
    yield from (Case(name, [x(4, 5), x(5)], moves=True) for name in ("MAXIMUM", "MINIMUM"))
    yield Case("SQUARED_DIFFERENCE", [x(4, 5), x(5)], types="float32 int8")
    yield Case("POW", [positive(4, 5), x(5)], types=FLOAT)
    yield Case("ADD_N", [x(4, 5), x(4, 5), x(4, 5)], types=FLOAT)
    yield from (Case(name, [x(4, 5), x(5)], types=FLOAT) for name in ("FLOOR_DIV", "FLOOR_MOD"))
    yield Case("ATAN2", [x(4, 5), x(4, 5)], types=FLOAT)
    integers = [fed([7, -7, 7, -7, 0, 3]), fed([2, 2, -2, -2, 5, 3])]
    for name in ("ADD", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "BITWISE_XOR"):
        yield Case(name, integers, types=FLOAT, outputs=[np.int32])
    yield Case("RIGHT_SHIFT", [integers[0], fed([1, 1, 0, 2, 5, 31])], types=FLOAT, outputs=[np.int32])
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield Case(name, [x(4, 5), x(5)], types=BYTES, outputs=[np.bool_], moves=True)
        yield Case(name, integers, types=FLOAT, outputs=[np.bool_])
    for name, count in (("LOGICAL_AND", 2), ("LOGICAL_OR", 2), ("LOGICAL_NOT", 1)):
        yield Case(name, [flags(4, 5) for _ in range(count)], types=FLOAT, outputs=[np.bool_])
    yield from (Case("SELECT", [flags(*rows), x(4, 4), x(4, 4)], moves=True) for rows in ((4, 4), (4,)))
    yield Case("SELECT_V2", [flags(5), x(4, 5), x(4, 1)], moves=True)
    yield from (Case("CAST", [x(4, 5)], types=FLOAT, outputs=[to]) for to in (np.int32, np.int64, np.bool_))
    yield Case("CAST", [fed([0, 200, 255], np.uint8)], types=FLOAT)


def windows():
    for padding, strides, dilation in ((SAME, (1, 1), 1), (SAME, (2, 3), 1), (VALID, (2, 1), 1), (SAME, (1, 1), 2)):
        more = {"dilationHFactor": dilation, "dilationWFactor": 2 * dilation - 1, "fusedActivationFunction": strides[1]}
        yield Case("CONV_2D", [x(2, 8, 9, 5), weights(7, 3, 2, 5), bias(7)], window("Conv2D", padding, strides, **more))
        options = window("DepthwiseConv2D", padding, strides, depthMultiplier=dilation, **more)
        channels = 5 * dilation
        yield Case("DEPTHWISE_CONV_2D", [x(2, 8, 9, 5), weights(1, 3, 3, channels, axis=3), bias(channels)], options)
    yield Case("CONV_2D", [x(1, 5, 5, 6), weights(4, 3, 3, 3), bias(4)], window("Conv2D", SAME))
    for padding in (SAME, VALID):
        options = window("Conv3D", padding, (2, 1), strideD=3, dilationWFactor=2, fusedActivationFunction=padding)
        yield Case("CONV_3D", [x(2, 7, 6, 8, 3), weights(2, 3, 2, 3, 5), bias(5)], options, FLOAT)
        options = window("Conv3D", padding, (2, 1), strideD=2, fusedActivationFunction=padding)
        shape = [2, 6, 8, 5, 4] if padding == SAME else [2, 6, 9, 6, 4]
        yield Case("CONV_3D_TRANSPOSE", [shape, weights(2, 3, 2, 4, 3), x(2, 3, 4, 5, 3), bias(4)], options, FLOAT)
    for name, padding in product(("MAX_POOL_2D", "AVERAGE_POOL_2D"), (SAME, VALID)):
        options = window("Pool2D", padding, (2, 3), filterHeight=3, filterWidth=4, fusedActivationFunction=padding)
        yield Case(name, [x(2, 8, 10, 3)], options, moves=True)
    sizes = (
        (SAME, 3, 8, 10),
        (SAME, 3, 7, 9),
        (SAME, 4, 8, 10),
        (VALID, 3, 9, 11),
        (VALID, 3, 10, 12),
        (SAME, 1, 8, 10),
    )
    for padding, kernel, height, width in sizes:
        inputs = [[1, height, width, 6], weights(6, kernel, kernel, 3), x(1, 4, 5, 3), bias(6)]
        yield Case("TRANSPOSE_CONV", inputs, window("TransposeConv", padding, (2, 2), fusedActivationFunction=padding))
    inputs = [fed([1, 8, 10, 6]), weights(6, 3, 3, 3), x(1, 4, 5, 3)]
    yield Case("TRANSPOSE_CONV", inputs, window("TransposeConv", SAME, (2, 2)), FLOAT)
    for keep in (False, True):
        options = table("FullyConnectedOptions", keepNumDims=keep, fusedActivationFunction=RELU * keep)
        yield Case("FULLY_CONNECTED", [x(2, 3, 10), weights(7, 10), bias(7) if keep else None], options)
    for left, right in product((False, True), repeat=2):
        inputs = [x(2, 3, *(4, 5)[:: 1 - 2 * left]), x(3, *(5, 6)[:: 1 - 2 * right])]
        yield Case("BATCH_MATMUL", inputs, table("BatchMatMulOptions", adjX=left, adjY=right), SIGNED)
    yield Case("BATCH_MATMUL", [x(2, 4, 5), x(6, 5, role="constant")], table("BatchMatMulOptions", adjY=True), SIGNED)
    modes = ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    for mode, size in product(modes, ([8, 10], [9, 3], [1, 13], [6, 4])):
        yield Case("RESIZE_BILINEAR", [x(2, 4, 5, 3), size], table("ResizeBilinearOptions", **mode), BYTES, moves=True)
        options = table("ResizeNearestNeighborOptions", **mode)
        yield Case("RESIZE_NEAREST_NEIGHBOR", [x(2, 4, 5, 3), size], options, moves=True)
    for mode in modes:  # the last bit of a coordinate picks the pixel
        options = table("ResizeNearestNeighborOptions", **mode)
        yield Case("RESIZE_NEAREST_NEIGHBOR", [x(1, 14, 4, 1), [23, 82]], options, FLOAT)
    yield Case("RESIZE_BILINEAR", [x(1, 4, 5, 3), fed([7, 7])], table("ResizeBilinearOptions"), FLOAT)
    options = table("LocalResponseNormalizationOptions", radius=2, bias=1.5, alpha=0.3, beta=0.6)
    # The reference kernel leaves out the window's last channel; the one that LiteRT runs by default does not.
    yield Case("LOCAL_RESPONSE_NORMALIZATION", [x(1, 3, 3, 9)], options, FLOAT, kernels="AUTO")


def reductions():
    for name, (axes, keep) in product(("MEAN", "SUM"), (([1, 2], True), ([-1, 0, 0], False), (1, False))):
        yield Case(name, [x(2, 4, 5, 3), axes], table("ReducerOptions", keepDims=keep))
    yield from (
        Case(name, [x(2, 4, 5), [1]], table("ReducerOptions"), moves=True) for name in ("REDUCE_MAX", "REDUCE_MIN")
    )
    yield Case("REDUCE_PROD", [x(2, 4, 5), [1]], table("ReducerOptions"), FLOAT)
    yield Case("MEAN", [x(2, 4), np.int32([])], table("ReducerOptions"), FLOAT)
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        yield Case(name, [flags(9, 2), [1]], table("ReducerOptions"), FLOAT, [np.bool_])
    for name, (code, dtype) in product(("ARG_MAX", "ARG_MIN"), ((2, np.int32), (4, np.int64))):
        options = table(name.title().replace("_", "") + "Options", outputType=code)
        yield Case(name, [x(3, 7, 4), -2], options, BYTES, [dtype])
    yield Case("TOPK_V2", [x(3, 9), 4], outputs=[Real, np.int32], moves=True)
    yield from (Case("SOFTMAX", [x(2, 3, 9)], table("SoftmaxOptions", beta=beta)) for beta in (1, 0.5))
    yield Case("LOG_SOFTMAX", [x(3, 9)], types=BYTES)
    yield Case("L2_NORMALIZATION", [x(2, 3, 9)], table("L2NormOptions"), BYTES)
    for exclusive, reverse in product((False, True), repeat=2):
        yield Case("CUMSUM", [x(3, 5), 1], table("CumsumOptions", exclusive=exclusive, reverse=reverse), FLOAT)


def strided_slices():
    for begin, end, strides, masks in (
        ([0, 1, 0, 0], [2, 9, 5, 3], [1, 2, 2, 1], {}),
        ([1, -1, 4, 0], [0, -9, 0, 0], [1, -2, -1, 1], {"beginMask": 0b0101, "endMask": 0b1101}),
        ([1, -1], [2, 0], [1, 1], {"shrinkAxisMask": 0b11}),
        ([0, 1], [0, 3], [1, 1], {"ellipsisMask": 0b01}),
        ([0, 0, 2], [0, 0, 3], [1, 1, 1], {"newAxisMask": 0b001, "ellipsisMask": 0b010, "shrinkAxisMask": 0b100}),
        ([0, 0, 1], [1, 0, 3], [1, 1, 1], {"newAxisMask": 0b010}),
        ([0, 1, 2, 0], [1, 2, 2, 3], [1, 1, 1, 1], {"offset": True}),
        ([0, 3, 0, 0], [2, 3, 5, 3], [1, 1, 1, 1], {}),
    ):
        yield "STRIDED_SLICE", [x(2, 6, 5, 3), begin, end, strides], table("StridedSliceOptions", **masks)
    yield "STRIDED_SLICE", [x(6, 5), fed([1, 1]), fed([5, -1]), [2, 1]], table("StridedSliceOptions")


def moves():
    yield from strided_slices()
    yield "SLICE", [x(2, 6, 5), [1, 2, 0], [1, -1, 3]]
    yield "SLICE", [x(6, 5), fed([1, 2]), fed([-1, 2])]
    yield "RESHAPE", [x(2, 6, 5), [3, -1, 2]]
    yield "RESHAPE", [x(2, 6, 5), fed([-1, 4])]
    yield "RESHAPE", [x(2, 6, 5)], table("ReshapeOptions", newShape=[12, 5])
    yield "RESHAPE", [x(1, 1)], table("ReshapeOptions", newShape=[0])
    yield from (("SQUEEZE", [x(1, 6, 1, 5)], table("SqueezeOptions", squeezeDims=axes)) for axes in ([], [-2]))
    yield from (("EXPAND_DIMS", [x(6, 5), axis]) for axis in (-1, [1]))
    yield "TRANSPOSE", [x(2, 3, 4, 5), [0, -1, 1, 2]]
    yield "CONCATENATION", [x(2, 3, 4), x(2, 1, 4), x(2, 5, 4)], table("ConcatenationOptions", axis=-2)
    yield from (("PACK", [x(2, 3), x(2, 3)], table("PackOptions", valuesCount=2, axis=axis)) for axis in (0, -1))
    pads = [[0, 0], [1, 2], [3, 0], [0, 1]]
    yield from (("PAD", [x(1, 4, 5, 3), table_of_pads]) for table_of_pads in (pads, np.int64(pads), fed(pads)))
    yield "PADV2", [x(1, 4, 5, 3), pads, x(role="constant")]
    yield from (("MIRROR_PAD", [x(1, 4, 5, 3), pads], table("MirrorPadOptions", mode=mode)) for mode in (0, 1))
    yield "REVERSE_V2", [x(2, 4, 5), [1]]
    yield "GATHER", [x(3, 5, 2), fed([[4, 0], [1, 1]])], table("GatherOptions", axis=1)
    yield "GATHER", [x(2, 3, 5, 2), fed([[4, 0, 2], [1, 1, 3]])], table("GatherOptions", axis=2, batchDims=1)
    yield "GATHER_ND", [x(3, 5, 2), fed([[2, 4], [0, 1]])]
    yield "BROADCAST_TO", [x(3, 1), [2, 3, 4]]
    yield "SPACE_TO_BATCH_ND", [x(2, 5, 7, 3), [2, 3], [[1, 2], [0, 2]]]
    yield "BATCH_TO_SPACE_ND", [x(12, 4, 3, 3), [2, 3], [[1, 2], [0, 2]]]
    yield "SPACE_TO_BATCH_ND", [x(2, 5, 3), [2], [[1, 2]]]


def layouts():
    yield from (Case(*case, moves=True) for case in moves())
    yield Case("CONCATENATION", [x(2, 3), positive(2, 4)], table("ConcatenationOptions", axis=1), "uint8")
    yield Case("SPLIT", [-1, x(2, 6)], table("SplitOptions", numSplits=3), outputs=[Real] * 3, moves=True)
    yield Case("SPLIT_V", [x(7, 2), [2, -1, 1], 0], table("SplitVOptions", numSplits=3), outputs=[Real] * 3, moves=True)
    yield Case("UNPACK", [x(4, 2, 3)], table("UnpackOptions", num=2, axis=1), outputs=[Real] * 2, moves=True)
    options = table("ReverseSequenceOptions", seqDim=1, batchDim=0)
    yield Case("REVERSE_SEQUENCE", [x(3, 5, 2), fed([5, 1, 3])], options, FLOAT)
    yield Case("TILE", [x(2, 3), [2, 3]], types=BYTES, moves=True)
    yield Case("DEPTH_TO_SPACE", [x(1, 2, 3, 8)], table("DepthToSpaceOptions", blockSize=2), BYTES, moves=True)
    yield Case("SPACE_TO_DEPTH", [x(1, 4, 6, 3)], table("SpaceToDepthOptions", blockSize=2), BYTES, moves=True)
    yield Case("EMBEDDING_LOOKUP", [fed([2, 0, 2]), x(3, 4, role="constant")], types=FLOAT)
    yield Case("SCATTER_ND", [fed([[1], [3], [1]]), x(3, 2), [5, 2]], types=FLOAT)
    yield Case("DYNAMIC_UPDATE_SLICE", [x(4, 5, 3), x(2, 3, 2), fed([1, 4, -1])], types="float32 int8", moves=True)
    yield Case("BROADCAST_ARGS", [fed([4, 1, 3]), [5, 1]], types=FLOAT, outputs=[np.int32])
    yield Case("FILL", [fed([2, 3]), x()], types=FLOAT)
    yield Case("RANGE", [fed(2), fed(11), 3], types=FLOAT, outputs=[np.int32])
    yield Case("SHAPE", [x(2, 3, 4)], table("ShapeOptions", outType=2), outputs=[np.int32])
    yield Case("ONE_HOT", [fed([[0, -1], [3, 4]]), 4, 2.0, -1.0], table("OneHotOptions", axis=1), FLOAT)
    yield Case("WHERE", [flags(3, 4, 2)], types=FLOAT, outputs=[np.int64])


def suppression():
    corners = _random.random((40, 2))
    boxes = fed(np.hstack([corners, corners + _random.uniform(0.2, 0.6, (40, 2))]), np.float32)
    for limit in (5, 40):
        inputs = [boxes, x(40, low=0, high=1), limit, 0.4, 0.2]
        yield Case("NON_MAX_SUPPRESSION_V4", inputs, types=FLOAT, outputs=[np.int32, np.int32])
        for sigma in (0.0, 0.3):
            yield Case("NON_MAX_SUPPRESSION_V5", [*inputs, sigma], types=FLOAT, outputs=[np.int32, Real, np.int32])


CASES = [*elementwise(), *windows(), *reductions(), *layouts(), *suppression()]
