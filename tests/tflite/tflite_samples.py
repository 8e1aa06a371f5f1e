"""Small models that exercise one feature of the file format each. Each function returns the file and a feed."""

import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.tflite_builder import (
    ModelBuilder,
    Tensor,
    append_files,
    constant,
    like,
    pack,
    single_operator,
    table,
    unpack,
)

CONV = table("Conv2DOptions", strideH=1, strideW=1)
LABELS = "cat\ndög\nbear\n"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def int8_weights(*shape, axis=None, limit=127):
    stored = np.clip(np.round(normal(*shape) * limit / 2), -limit, limit).astype(np.int8)
    scale = 1 / limit if axis is None else np.linspace(0.5, 1.5, shape[axis]) / limit
    return constant(stored, scale=scale, axis=axis or 0)


def conv_with(weights_of):
    """A float convolution whose weights `weights_of(builder)` supplies."""
    builder, image = ModelBuilder(), normal(1, 5, 6, 8)
    inputs = [builder.input(like(image)), weights_of(builder), constant(normal(4))]
    return builder.finish(builder.operator("CONV_2D", inputs, [Tensor(shape=(1, 5, 6, 4))], CONV)), [image]


def float16_weights():
    weights = normal(4, 3, 3, 8).astype(np.float16)
    return conv_with(lambda builder: builder.operator("DEQUANTIZE", [weights], [Tensor(shape=weights.shape)])[0])


def dequantised_weights():
    weights = int8_weights(4, 3, 3, 8, axis=0)
    return conv_with(lambda builder: builder.operator("DEQUANTIZE", [weights], [Tensor(shape=weights.shape)])[0])


def _sparse(dense, block):
    """The last axis is cut into blocks, of which only those that hold something are stored."""
    blocks = dense.reshape(-1, dense.shape[-1] // block, block)
    rows, columns = np.nonzero(blocks.any(-1))
    kinds = schema.SparseIndexVector
    levels = [table("DimensionMetadata", denseSize=extent) for extent in dense.shape[:-1]]
    levels.append(
        table(
            "DimensionMetadata",
            format=schema.DimensionType.SPARSE_CSR,
            arraySegmentsType=kinds.Uint16Vector,
            arraySegments=table("Uint16Vector", values=np.searchsorted(rows, range(len(blocks) + 1)).tolist()),
            arrayIndicesType=kinds.Uint8Vector,
            arrayIndices=table("Uint8Vector", values=columns.tolist()),
        )
    )
    levels += [table("DimensionMetadata", denseSize=block)] * (block > 1)
    sparsity = table("SparsityParameters", traversalOrder=list(range(len(levels))), dimMetadata=levels)
    sparsity.blockMap = [dense.ndim - 1] * (block > 1)
    return Tensor(dense.dtype.type, dense.shape, blocks[rows, columns], fields={"sparsity": sparsity})


def sparse_weights(block=1):
    dense = normal(4, 3, 3, 8) * (normal(4, 3, 3, 8 // block, seed=1) > 0.5).repeat(block, -1)
    return conv_with(lambda builder: builder.operator("DENSIFY", [_sparse(dense, block)], [like(dense)])[0])


def block_sparse_weights():
    return sparse_weights(block=4)


def int4_weights():
    weights, image = int8_weights(4, 3, 3, 8, axis=0, limit=7), np.int8(normal(1, 5, 6, 8) * 30)
    nibbles = weights.data.ravel().view(np.uint8) & 15
    weights.data, weights.fields = nibbles[::2] | nibbles[1::2] << 4, {"type": schema.TensorType.INT4}
    inputs = [
        like(image, scale=0.03, zero_point=5),
        weights,
        constant(np.int32([5, -9, 0, 70]), scale=0.03 * weights.scale),
    ]
    return single_operator("CONV_2D", inputs, [Tensor(np.int8, (1, 5, 6, 4), scale=0.1)], CONV), [image]


def conversions():
    """From float through each quantised type and back."""
    builder, values = ModelBuilder(), normal(4, 9)
    steps = [builder.input(like(values))]
    for dtype, scale, zero_point in ((np.int16, 1e-4, 0), (np.int8, 0.0231, -7), (np.uint8, 0.0231, 121)):
        steps += builder.operator("QUANTIZE", steps[-1:], [Tensor(dtype, (4, 9), scale=scale, zero_point=zero_point)])
    return builder.finish(builder.operator("DEQUANTIZE", steps[-1:])), [values]


def move_without_a_scale():
    values = np.int8(normal(2, 6) * 30)
    return single_operator("RESHAPE", [like(values, scale=0.1, zero_point=4), [3, 4]], [Tensor(np.int8)]), [values]


def free_batch():
    """Flattens by a shape that is computed, as converters do when the batch is free."""
    builder = ModelBuilder()
    image = builder.input(Tensor(shape=(-1, 3, 4), name="image:0"))
    shape = builder.operator("SHAPE", [image], [Tensor(np.int32, (3,))], table("ShapeOptions", outType=2))
    first = table("StridedSliceOptions", shrinkAxisMask=1)
    batch = builder.operator("STRIDED_SLICE", [*shape, [0], [1], [1]], [Tensor(np.int32)], first)
    flat = builder.operator("PACK", [*batch, 12], [Tensor(np.int32, (2,))], table("PackOptions", valuesCount=2))
    rows = builder.operator("RESHAPE", [image, *flat], [Tensor(shape=(-1, 12), name="rows:0")])
    ports = {"inputs": [table("TensorMap", name="picture", tensorIndex=image)]}
    ports["outputs"] = [table("TensorMap", name="flat", tensorIndex=rows[0])]
    builder.model.signatureDefs = [table("SignatureDef", signatureKey="flatten", **ports)]
    return builder.finish(rows), [normal(5, 3, 4)]


def _subgraph(builder, ports, body):
    builder.start_subgraph()
    return builder.finish(body(*(builder.input(port) for port in ports)))


def branches(condition=True):
    builder, values = ModelBuilder(), normal(2, 3)
    inputs = [builder.input(Tensor(np.bool_, (1,))), builder.input(like(values))]
    builder.finish(builder.operator("IF", inputs, options=table("IfOptions", thenSubgraphIndex=1, elseSubgraphIndex=2)))
    _subgraph(builder, [like(values)], lambda x: builder.operator("TANH", [x]))
    return _subgraph(builder, [like(values)], lambda x: builder.operator("MUL", [x, 3.0])), [
        np.array([condition]),
        values,
    ]


def other_branch():
    return branches(condition=False)


def loop():
    builder, values = ModelBuilder(), normal(2, 3)
    ports = [Tensor(np.int32, (1,)), like(values)]
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    builder.finish(builder.operator("WHILE", [builder.input(port) for port in ports], ports, options))
    _subgraph(builder, ports, lambda turn, _: builder.operator("LESS", [turn, 7], [Tensor(np.bool_, (1,))]))

    def body(turn, x):
        return builder.operator("ADD", [turn, 1], ports[:1]) + builder.operator("MUL", [x, 1.5], ports[1:])

    return _subgraph(builder, ports, body), [np.int32([2]), values]


def composite():
    builder, values = ModelBuilder(), normal(2, 3)
    options = table("StableHLOCompositeOptions", name="test.double", decompositionSubgraphIndex=1)
    options.compositeAttributes = list(flexbuffers.Dumps({}))
    builder.finish(builder.operator("STABLEHLO_COMPOSITE", [builder.input(like(values))], [like(values)], options))
    return _subgraph(builder, [like(values)], lambda x: builder.operator("ADD", [x, x], [like(values)])), [values]


def lstm(time_major=False):
    sequence, units = normal(2, 5, 3), 4
    weights = [normal(units, width, seed=gate) for width in (3, units) for gate in range(4)]
    state = Tensor(shape=(sequence.shape[time_major], units), fields={"isVariable": True})
    biases = [normal(units, seed=gate) for gate in range(4)]
    inputs = [like(sequence), *weights, None, None, None, *biases, None, None, state, state, None, None, None, None]
    options = table("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=4, cellClip=1, timeMajor=time_major)
    return single_operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, options=options), [sequence]


def time_major_lstm():
    return lstm(time_major=True)


def biased_transposed_conv():
    image = normal(1, 4, 5, 3)
    inputs, same = [like(image), normal(2, 4, 4, 3), normal(2)], struct.pack("3i", 1, 2, 2)
    return single_operator("Convolution2DTransposeBias", inputs, [Tensor(shape=(1, 8, 10, 2))], same), [image]


def pool_and_unpool():
    builder, image = ModelBuilder(), normal(1, 4, 6, 3)
    options = struct.pack("10i", 2, 2, 2, 2, 2, *[0] * 5)
    pooled = builder.operator(
        "MaxPoolingWithArgmax2D", [builder.input(like(image))], [Tensor(shape=(1, 2, 3, 3))] * 2, options
    )
    return builder.finish(builder.operator("MaxUnpooling2D", pooled, [like(image)], options)), [image]


def detector(order=(0, 1, 2, 3), **changes):
    random = np.random.default_rng(3)
    anchors = np.hstack([random.random((30, 2)), random.uniform(0.2, 0.5, (30, 2))]).astype(np.float32)
    feed = [normal(1, 30, 4), random.random((1, 30, 4), np.float32)]
    options = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 3, "nms_score_threshold": 0.3}
    options |= {"nms_iou_threshold": 0.4, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0, **changes}
    builder = ModelBuilder()
    inputs = [*(builder.input(like(values)) for values in feed), anchors]
    outputs = builder.operator("TFLite_Detection_PostProcess", inputs, [Tensor()] * 4, flexbuffers.Dumps(options))
    return builder.finish(outputs[role] for role in order), feed


def appended_buffers():
    """Weights that follow the flatbuffer, at an odd address."""
    content, feed = conv_with(lambda _: normal(4, 3, 3, 8))
    model, tail, start = unpack(content), b"", 4099
    for buffer in model.buffers[1:]:
        buffer.offset, buffer.size = start + len(tail), len(buffer.data)
        tail, buffer.data = tail + bytes(buffer.data), None
    return pack(model).ljust(start, b"\0") + tail, feed


def _flat(builder, value):
    """A dictionary is a table by field number, in which an integer is a byte; a list holds tables."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_flat(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    children = {field: _flat(builder, child) for field, child in value.items() if not isinstance(child, int)}
    builder.StartObject(max(value) + 1)
    for field, child in value.items():
        if field in children:
            builder.PrependUOffsetTRelativeSlot(field, children[field], 0)
        else:
            builder.PrependInt8Slot(field, child, 0)
    return builder.EndObject()


def described(**archive):
    """A classifier with TFLITE_METADATA: an RGB input with its normalisation, and an output with two label files."""
    image = {3: {0: 2, 1: {0: 1}}, 4: [{0: 1, 1: {0: np.float32([127.5]), 1: np.float32([58.5, 57, 57.25])}}]}
    scores = {6: [{0: "notes.txt", 2: 1}, {0: "names.txt", 2: 2}, {0: "noms.txt", 2: 2}]}
    about = flatbuffers.Builder()
    about.Finish(_flat(about, {3: [{2: [image], 3: [scores]}]}), file_identifier=b"M001")
    builder, values = ModelBuilder(), normal(1, 4, 4, 3)
    builder.metadata("TFLITE_METADATA", bytes(about.Output()))
    builder.metadata("min_runtime_version", b"1.5.0")
    inputs = [builder.input(like(values, name="image")), [1, 2]]
    means = builder.operator("MEAN", inputs, [Tensor(shape=(1, 3), name="means")], table("ReducerOptions"))
    output = builder.operator("SOFTMAX", means, [Tensor(shape=(1, 3), name="scores")], table("SoftmaxOptions", beta=1))
    files = {"notes.txt": "none", "names.txt": LABELS, "noms.txt": "chat\nchien\nours\n"}
    return append_files(builder.finish(output), files, **archive), [values]


SAMPLES = [
    appended_buffers,
    biased_transposed_conv,
    block_sparse_weights,
    branches,
    composite,
    conversions,
    dequantised_weights,
    described,
    detector,
    float16_weights,
    free_batch,
    int4_weights,
    loop,
    lstm,
    move_without_a_scale,
    other_branch,
    pool_and_unpool,
    sparse_weights,
    time_major_lstm,
]
