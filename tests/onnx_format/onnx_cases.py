"""Small models whose meaning depends on the opset, the domain or the file's structure. Each has a feed."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.helper import make_node

from support import make_model

MICROSOFT = "com.microsoft"
random = np.random.default_rng(7)
f32 = np.float32


def floats(*shape):
    return random.standard_normal(shape).astype(f32)


def stored(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max + 1, shape, dtype=dtype)


def graph(nodes, feed, constants=None, opset=17, outputs=None):
    """`outputs` maps names to types. No shapes are declared for them."""
    outputs = {name: (dtype, None) for name, dtype in (outputs or {"y": f32}).items()}
    return make_model(nodes, feed, outputs, constants, opset), feed


def one(op, opset, x, *constants, outputs=None, **attributes):
    """One node on `x` and then constants, of which None is an omitted input."""
    names = ["" if value is None else f"c{index}" for index, value in enumerate(constants)]
    node = make_node(op, ["x", *names], list(outputs or "y"), **attributes)
    given = {name: value for name, value in zip(names, constants, strict=True) if name}
    return graph([node], {"x": x}, given, opset, outputs)


def subgraph(nodes, outputs, inputs=None):
    def values(types):
        return [helper.make_tensor_value_info(name, code, shape) for name, (code, shape) in types.items()]

    return helper.make_graph(nodes, "body", values(inputs or {}), values(outputs))


def branch(op, *inputs):
    return subgraph([make_node(op, inputs, ["out"])], {"out": (TensorProto.FLOAT, None)})


image = floats(1, 4, 6, 5)
BOXES = f32([[0.5, 1, 3.5, 4.5], [0, 0, 4, 5]]), np.int64([0, 0])
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def old_opsets():
    yield "clip", one("Clip", 7, image, min=-0.5, max=0.25)
    yield "clip_max_alone", one("Clip", 10, image, max=0.25)
    yield "pad", one("Pad", 7, image, pads=[0, 0, 1, 2, 0, 1, 0, -1], value=1.5)
    yield "pad_reflect", one("Pad", 10, image, pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect")
    yield "slice", one("Slice", 9, image, starts=[1, -3], ends=[2**63 - 1, -1], axes=[1, 3])
    yield "slice_leading_axes", one("Slice", 7, image, starts=[0, 1], ends=[1, 3])
    yield "split", one("Split", 11, image, axis=1, split=[1, 3], outputs={"y": f32, "z": f32})
    yield "split_evenly", one("Split", 7, image, axis=2, outputs={"y": f32, "z": f32})
    yield "squeeze", one("Squeeze", 11, floats(1, 3, 1), axes=[-1])
    yield "squeeze_all", one("Squeeze", 9, floats(1, 3, 1))
    yield "unsqueeze", one("Unsqueeze", 12, floats(3, 2), axes=[0, -1])
    yield "top_k", one("TopK", 9, image, k=2, axis=2, outputs={"y": f32, "z": np.int64})
    for name in REDUCTIONS:
        yield f"reduce_{name}", one(f"Reduce{name}", 11, abs(image), axes=[1, -1], keepdims=0)
    yield "reduce_all", one("ReduceMean", 17, image)
    for op in ("Softmax", "LogSoftmax"):
        yield f"{op}_default_axis", one(op, 11, image)
        yield f"{op}_inner_axis", one(op, 7, image, axis=2)
        yield f"{op}_last_axis", one(op, 12, image, axis=3)
        yield f"{op}_13", one(op, 13, image, axis=1)
    yield "fourier", one("DFT", 17, floats(2, 6, 5, 1), onesided=1)
    for opset, outputs, mode in ((11, "yABCD", {}), (15, "yAB", {"training_mode": 1})):
        nodes = [make_node("BatchNormalization", list("xsbmv"), list(outputs), **mode)]
        constants = {name: abs(floats(4)) for name in "sbmv"}
        yield f"batch_statistics_{opset}", graph(nodes, {"x": floats(2, 4, 3, 5)}, constants, opset)
    yield "hardmax", one("Hardmax", 11, image, axis=2)
    for mode in ("nearest", "linear"):
        yield f"upsample_7_{mode}", one("Upsample", 7, image, scales=[1.0, 1.0, 2.0, 3.0], mode=mode)
        yield f"upsample_9_{mode}", one("Upsample", 9, image, f32([1, 1, 1.5, 2.6]), mode=mode)
        yield f"resize_10_up_{mode}", one("Resize", 10, image, f32([1, 1, 1.5, 3]), mode=mode)
        yield f"resize_10_down_{mode}", one("Resize", 10, image, f32([1, 1, 0.75, 0.625]), mode=mode)
    yield "resize_11_sizes", one("Resize", 11, image, f32([]), f32([]), np.int64([1, 4, 9, 7]), mode="linear")
    yield "scatter", one("Scatter", 9, floats(3, 3), np.int64([[1, 0, 2]]), floats(1, 3))
    yield "roi_align_10", one("RoiAlign", 10, image, *BOXES, output_height=2, output_width=3)
    yield "roi_align_16", one("RoiAlign", 16, image, *BOXES, output_height=2, output_width=3)
    for mode in ("bilinear", "bicubic", "nearest"):
        yield f"grid_sample_{mode}", one("GridSample", 16, image, floats(1, 3, 3, 2), mode=mode)
    statistics = floats(4), floats(4), floats(4), abs(floats(4))
    yield "batch_normalization", one("BatchNormalization", 7, image, *statistics, spatial=1, momentum=0.9)
    yield "dropout_with_mask", graph([make_node("Dropout", ["x"], ["y", "mask"], ratio=0.5)], {"x": image}, opset=7)
    yield "dropout_12", one("Dropout", 12, image, f32(0.5), np.bool_(False))
    yield "cast", one("Cast", 9, image * 9, to=TensorProto.INT16, outputs={"y": np.int16})
    for name, value in {"value_float": 1.5, "value_floats": [1.0, 2, 3, 4, 5]}.items():
        nodes = [make_node("Constant", [], ["k"], **{name: value}), make_node("Mul", ["x", "k"], ["y"])]
        yield name, graph(nodes, {"x": image}, opset=12)
    for name, value in {"value_int": 2, "value_ints": [2]}.items():
        nodes = [make_node("Constant", [], ["k"], **{name: value}), make_node("Gather", ["x", "k"], ["y"], axis=1)]
        yield name, graph(nodes, {"x": image}, opset=12)


def quantised(op, x, *constants, dtype=np.uint8, domain=MICROSOFT, **attributes):
    return one(op, 12, x, *constants, outputs={"y": dtype}, domain=domain, **attributes)


def variants():
    a, b, y = (f32(0.02), np.uint8(120)), (f32(0.03), np.uint8(131)), (f32(0.05), np.uint8(127))
    x, matrix, unit = stored(1, 4, 6, 5), stored(3, 8), (f32(1 / 256), np.uint8(0))
    filters = stored(6, 4, 3, 3, dtype=np.int8) // 2, abs(floats(6)) / 900, np.zeros(6, np.int8)
    columns = stored(8, 6, dtype=np.int8) // 2, *filters[1:]
    bias = random.integers(-3000, 3000, 6, dtype=np.int32)
    yield "conv", quantised("QLinearConv", x, *a, *filters, *y, bias, pads=[1, 1, 1, 1], domain="")
    yield "conv_no_bias", quantised("QLinearConv", x, *a, *filters, *y, domain="")
    yield "conv_channels_last", quantised("QLinearConv", stored(1, 6, 5, 4), *a, *filters, *y, bias, channels_last=1)
    yield "matmul", quantised("QLinearMatMul", matrix, *a, *columns, *y, domain="")
    yield "gemm", quantised("QGemm", matrix, *a, columns[0].T, *columns[1:], bias, *y, transB=1)
    yield "gemm_to_float", quantised("QGemm", matrix, *a, *columns, bias, dtype=f32)
    yield "add", quantised("QLinearAdd", x, *a, stored(4, 1, 1), *b, *y)
    yield "mul", quantised("QLinearMul", x, *a, stored(1, 4, 6, 5), *b, *y)
    yield "sigmoid", quantised("QLinearSigmoid", x, *a, *unit)
    yield "leaky_relu", quantised("QLinearLeakyRelu", x, *a, *b, alpha=0.2)
    yield "average_pool", quantised("QLinearAveragePool", x, *a, *b, kernel_shape=[3, 3], strides=[2, 2])
    for last in (0, 1):
        yield f"global_pool_{last}", quantised("QLinearGlobalAveragePool", x, *a, *b, channels_last=last)
    for opset in (11, 13):
        model, feed = quantised("QLinearSoftmax", x, *a, *unit, axis=1)
        model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
        yield f"softmax_{opset}", (model, feed)
    yield "where", quantised("QLinearWhere", image > 0, x, *a, stored(1, 4, 6, 5), *b, *y)
    constants = dict(zip("ABCDEFG", (*y, *a, stored(1, 2, 6, 5), *b), strict=True))
    join = make_node("QLinearConcat", list("ABxCDEFG"), ["y"], axis=1, domain=MICROSOFT)
    yield "concat", graph([join], {"x": x}, constants, 12, {"y": np.uint8})
    yield "quantize", quantised("QuantizeLinear", image, f32(0.001), np.int16(5), dtype=np.int16)
    yield "dequantize", quantised("DequantizeLinear", x, *a, dtype=f32)
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        yield op, one(op, 12, image, domain=MICROSOFT)
    yield "root_mean_square", one("SimplifiedLayerNormalization", 12, image, floats(5), epsilon=0.1)


def contributed(op, *inputs, opset=12, **attributes):
    return one(op, opset, *inputs, domain=MICROSOFT, **attributes)


def spelt_out():
    """Operators that the reader replaces by several standard ones."""
    conv = image, floats(3, 4, 3, 3), floats(3)
    for name, parameters in {"Relu": 0, "Sigmoid": 0, "LeakyRelu": 1, "HardSigmoid": 2, "Clip": 2}.items():
        options = {"activation": name, "activation_params": [0.25, 0.75][:parameters] or None}
        yield f"conv_{name}", contributed("FusedConv", *conv, **options)
        yield f"conv_sum_{name}", contributed("FusedConv", *conv, floats(1, 3, 4, 3), opset=10, **options)
    gemm = floats(2, 5), floats(3, 5), floats(3)
    yield "gemm_tanh", contributed("FusedGemm", *gemm, transB=1, activation="Tanh")
    yield "gemm_leaky", contributed("FusedGemm", *gemm[:2], transB=1, activation="LeakyRelu", activation_alpha=0.3)
    for flags in range(16):
        options = {
            name: flags >> bit & 1 for bit, name in enumerate(["transA", "transB", "transBatchA", "transBatchB"])
        }
        cubes = floats(3, 3, 3), floats(3, 3, 3)
        yield f"matmul_{flags}", contributed("FusedMatMul", *cubes, alpha=0.5 + flags % 2 / 2, **options)
    for op in ("BiasGelu", "FastGelu"):
        yield f"biased_{op}", contributed(op, image, floats(5))
    tokens, vectors = floats(2, 5, 8), [floats(8) for _ in range(3)]
    with_sum = {"y": f32, "": f32, " ": f32, "sum": f32}
    for op, count in (("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)):
        yield f"{op}_bare", contributed(op, tokens, floats(2, 5, 8), vectors[0])
        model, feed = contributed(op, tokens, floats(2, 5, 8), *vectors[:count], epsilon=0.1, outputs=with_sum)
        model.graph.node[0].output[2] = ""
        del model.graph.output[1:3]
        yield op, (model, feed)

    weights, scales, zeros = stored(8, 24), abs(floats(24)) / 200, stored(24)
    yield "dynamic_matmul", contributed("DynamicQuantizeMatMul", tokens, weights, scales, zeros, floats(24))
    yield "dynamic_matmul_bare", contributed("DynamicQuantizeMatMul", tokens, weights, scales[0])
    x, scale, zero = stored(2, 5, 8), f32(0.02), np.uint8(120)
    yield "matmul_to_float", contributed("MatMulIntegerToFloat", x, weights, scale, scales, zero, zeros, floats(24))
    yield "attention", contributed("Attention", tokens, floats(8, 24), floats(24), num_heads=2)
    biased = floats(8, 24), floats(24), None, None, floats(1, 4, 5, 5)
    yield "attention_biased", contributed("Attention", tokens, *biased, num_heads=4, scale=0.2)
    operands = weights, floats(24), scale, scales, None, zero, zeros
    yield "attention_quantised", contributed("QAttention", x, *operands, num_heads=2)
    memory = floats(2, 3, 8), floats(2, 3, 8), floats(24)
    yield "cross_attention", contributed("MultiHeadAttention", tokens, *memory, num_heads=2)
    yield "image_scaler", one("ImageScaler", 7, image, scale=0.5, bias=[1.0, 2, 3, 4])
    yield "affine", one("Affine", 7, image, alpha=0.5, beta=2.0)
    yield "crop", one("Crop", 7, image, border=[1, 2, 0, 1])
    yield "crop_to_size", one("Crop", 7, image, border=[1, 2, 0, 0], scale=[3, 2])
    yield "standardise_7", one("MeanVarianceNormalization", 7, image, across_channels=1, normalize_variance=0)
    yield "standardise", one("MeanVarianceNormalization", 13, image)
    yield "standardise_18", one("MeanVarianceNormalization", 18, image, axes=[1, 3])


def packed_weights():
    """40 rows make three blocks of 16, which fill neither the last block nor the zero points' last byte."""
    for bits in (2, 4, 8):
        weights = stored(6, 3, 2 * bits), abs(floats(6 * 3)) / 2**bits
        options = {"K": 40, "N": 6, "bits": bits, "block_size": 16}
        endings = {"": [], "_zeros": [stored(6, -(-3 * bits // 8)), None, floats(6)]}
        for name, ending in (endings | {"_real_zeros": [floats(6, 3)]} if bits == 4 else endings).items():
            yield f"packed_{bits}{name}", contributed("MatMulNBits", floats(2, 5, 40), *weights, *ending, **options)


def scans():
    real = TensorProto.FLOAT, None
    nodes = [make_node("Mul", ["a", "b"], ["p"]), make_node("Sum", ["s", "p", "k"], ["t"]), make_node("Neg", "t", "u")]
    body = subgraph(nodes, dict.fromkeys("tpu", real), dict.fromkeys("sab", real))
    orders = {"scan_input_axes": [1, 0], "scan_input_directions": [0, 1]}
    orders |= {"scan_output_axes": [-1, 1], "scan_output_directions": [1, 0]}
    scan = make_node("Scan", ["first", "x", "w"], list("yzv"), body=body, num_scan_inputs=2, **orders)
    feed, constants = {"first": floats(2, 3), "x": floats(2, 4, 3)}, {"w": floats(4, 2, 3), "k": floats(3)}
    yield "scan", graph([scan], feed, constants, outputs=dict.fromkeys("yzv", f32))


def stored_weights():
    for name, indices in {"places": [1, 7, 29], "coordinates": [[0, 1], [1, 2], [5, 4]]}.items():
        model, feed = graph([make_node("Add", ["x", "k"], ["y"])], {"x": image})
        parts = numpy_helper.from_array(floats(3), "k"), numpy_helper.from_array(np.int64(indices))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [6, 5]))
        yield f"sparse_{name}", (model, feed)
    for code, low in ((TensorProto.INT4, -8), (TensorProto.UINT4, 0)):
        nodes = [make_node("DequantizeLinear", list("wsz"), ["k"]), make_node("MatMul", ["x", "k"], ["y"])]
        model, feed = graph(nodes, {"x": image}, {"s": abs(floats(3))}, 21)
        for name, shape in {"w": (5, 3), "z": (3,)}.items():
            model.graph.initializer.append(helper.make_tensor(name, code, shape, random.integers(low, low + 16, shape)))
        yield f"four_bits_from_{low}", (model, feed)


def sequences():
    positions = {"one": np.int64(1), "last": np.int64(-1)}
    for name, sizes in {"slices": None, "equal": np.int64(4), "listed": np.int64([1, 2, 3])}.items():
        keeps = int(sizes is not None)
        nodes = [
            make_node("SplitToSequence", ["x", "sizes" * keeps], ["list"], axis=2, keepdims=keeps),
            make_node("SequenceAt", ["list", "last"], ["y"]),
            make_node("SequenceErase", ["list", "one"], ["rest"]),
            make_node("SequenceInsert", ["rest", "y", "one"], ["changed"]),
            make_node("ConcatFromSequence", ["changed"], ["z"], axis=2, new_axis=1 - keeps),
        ]
        constants = positions | ({} if sizes is None else {"sizes": sizes})
        yield f"sequence_of_{name}", graph(nodes, {"x": image}, constants, 13, {"y": f32, "z": f32})

    step = [
        make_node("Identity", ["go"], ["on"]),
        make_node("SequenceAt", ["given", "i"], ["item"]),
        make_node("SequenceInsert", ["seen", "item", "zero"], ["more"]),
    ]
    truth = TensorProto.BOOL, []
    body = subgraph(step, {"on": truth}, {"i": (TensorProto.INT64, []), "go": truth})
    body.input.append(helper.make_tensor_sequence_value_info("seen", TensorProto.FLOAT, None))
    body.output.append(helper.make_tensor_sequence_value_info("more", TensorProto.FLOAT, None))
    nodes = [
        make_node("SequenceConstruct", ["x", "k"], ["given"]),
        make_node("SequenceLength", ["given"], ["count"]),
        make_node("SequenceEmpty", [], ["none"]),
        make_node("Loop", ["count", "yes", "none"], ["reversed"], body=body),
        make_node("ConcatFromSequence", ["reversed"], ["y"], axis=1),
    ]
    constants = {"k": floats(1, 3, 6, 5), "yes": np.array(True), "zero": np.int64(0)}
    yield "sequence_through_a_loop", graph(nodes, {"x": image}, constants, 13)


def with_functions(case, *functions):
    case[0].functions.extend(functions)
    case[0].ir_version = 10
    return case


def function(name, inputs, outputs, nodes, **options):
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, imports, **options)


def call(name, inputs, outputs, **attributes):
    return make_node(name, inputs, outputs, domain="local", **attributes)


def functions():
    leak = make_node("LeakyRelu", ["a"], ["t"])
    leak.attribute.append(AttributeProto(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT))
    two = make_node("Constant", [], ["two"], value=helper.make_tensor("", TensorProto.INT8, [5], [1, -2, 3, -4, 5]))
    body = [leak, two, make_node("Cast", ["two"], ["y"], to=1), make_node("Mul", ["t", "y"], ["b"])]
    block = function("Block", ["a"], ["b"], body, attribute_protos=[helper.make_attribute("slope", 0.5)])
    twice = function("Twice", ["a"], ["b"], [call("Block", ["a"], ["t"], slope=0.25), call("Block", ["t"], ["b"])])
    calls = [call("Twice", ["x"], ["t"]), call("Twice", ["t"], ["y"])]
    yield "nested_functions", with_functions(graph(calls, {"x": image}), block, twice)

    clip = function("Bound", ["a", "low", "high"], ["b"], [make_node("Clip", ["a", "low", "high"], ["b"])])
    case = graph([call("Bound", ["x", "k"], ["y"])], {"x": image}, {"k": f32(0.5)})
    yield "function_input_omitted", with_functions(case, clip)

    choose = make_node("If", ["c"], ["b"], then_branch=branch("Neg", "a"), else_branch=branch("Relu", "a"))
    calls = [call("Choose", ["yes", "x"], ["t"]), call("Choose", ["no", "t"], ["y"])]
    case = graph(calls, {"x": image, "yes": np.array(True), "no": np.array(False)})
    yield "function_with_subgraphs", with_functions(case, function("Choose", ["c", "a"], ["b"], [choose]))


def structures():
    feed = {"x": image, "c": np.array(False)}
    inner = make_node("If", ["c"], ["in"], then_branch=branch("Abs", "x"), else_branch=branch("Add", "t", "k"))
    nested = subgraph([inner], {"in": (TensorProto.FLOAT, None)})
    choose = make_node("If", ["c"], ["y"], then_branch=branch("Neg", "u"), else_branch=nested)
    nodes = [make_node("Clip", ["x"], ["t"], min=0.0), make_node("Sin", ["x"], ["u"]), choose]
    yield "nested_captures", graph(nodes, feed, {"k": floats(5)}, opset=9)

    state = {"go": (TensorProto.BOOL, []), "sum": (TensorProto.FLOAT, None)}
    step = [make_node("Identity", ["go"], ["on"]), make_node("Add", ["sum", "x"], ["next"])]
    step.append(make_node("Softmax", ["next"], ["seen"]))
    results = {"on": state["go"], "next": state["sum"], "seen": state["sum"]}
    body = subgraph(step, results, {"i": (TensorProto.INT64, []), **state})
    loop = make_node("Loop", ["n", "yes", "x"], ["y", "z"], body=body)
    constants = {"n": np.int64(3), "yes": np.array(True)}
    yield "loop", graph([loop], {"x": image}, constants, 11, {"y": f32, "z": f32})

    nodes = [make_node("Add", ["t", "u"], ["y"]), make_node("Neg", ["t"], ["u"]), make_node("Relu", ["x"], ["t"])]
    yield "unsorted", graph([*nodes, make_node("Sub", ["u", "x"], ["z"])], {"x": image}, outputs={"y": f32, "z": f32})
    ports = {"x": f32, "k": f32, "y": f32}
    yield "input_and_constant_as_outputs", graph(nodes, {"x": image}, {"k": floats(2)}, outputs=ports)

    for dtype in (f32, np.float16, np.float64, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64):
        values = np.array([1, 0, 100, -7, 3]).astype(dtype)
        nodes = [make_node("Cast", ["k"], ["t"], to=TensorProto.FLOAT), make_node("Add", ["x", "t"], ["y"])]
        model, feed = graph(nodes, {"x": image})
        code = numpy_helper.from_array(values).data_type
        model.graph.initializer.append(helper.make_tensor("k", code, [5], values))
        yield f"listed_{np.dtype(dtype).name}", (model, feed)


OLD_OPSETS = dict(old_opsets())
VARIANTS = dict(variants())
STRUCTURES = dict(structures()) | dict(functions()) | dict(stored_weights()) | dict(sequences())
STRUCTURES |= dict(packed_weights()) | dict(scans())
SPELT_OUT = dict(spelt_out())
CASES = OLD_OPSETS | VARIANTS | STRUCTURES | SPELT_OUT
