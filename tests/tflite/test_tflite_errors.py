"""A damaged or unsupported file gives an error that names the cause."""

import contextlib

import numpy as np
import pytest
import tflite_samples as samples

import lamina
from support import run_lamina
from support.tflite_builder import ModelBuilder, Tensor, like, pack, single_operator, table, unpack


def edited(sample, path, value):
    """The sample with one field changed. `path` starts at the model, or at its first subgraph."""
    model = unpack(sample()[0])
    *parents, field = path.split(".")
    holder = model if hasattr(model, path.split(".")[0]) else model.subgraphs[0]
    for step in parents:
        holder = holder[int(step)] if step.isdigit() else getattr(holder, step)
    assert hasattr(holder, field)
    setattr(holder, field, value)
    return pack(model)


@pytest.mark.parametrize(
    ("sample", "path", "value", "message"),
    [
        (samples.int4_weights, "version", 2, "schema version 2"),
        (samples.int4_weights, "subgraphs", [], "no graph"),
        (samples.int4_weights, "inputs", [9], "tensor 9 does not exist"),
        (samples.int4_weights, "inputs", [], "'t0' is read before anything gives it a value"),
        (samples.int4_weights, "outputs", [-1], "omitted"),
        (samples.int4_weights, "operators.0.inputs", [0], "CONV_2D 't3': input 1 is missing"),
        (samples.int4_weights, "operators.0.outputs", [0], "tensor 0 is written twice"),
        (samples.int4_weights, "operators.0.opcodeIndex", 5, "operator code 5 does not exist"),
        (samples.int4_weights, "operators.0.builtinOptions.padding", 7, "neither SAME nor VALID"),
        (samples.int4_weights, "operators.0.builtinOptions.strideH", 0, "strides has the value 0"),
        (samples.int4_weights, "tensors.1.buffer", 99, "'t1': buffer 99 does not exist"),
        (samples.int4_weights, "tensors.2.shape", [5], "needs 20 bytes, and its buffer has 16"),
        (samples.int4_weights, "tensors.0.shape", [1] * 9, "rank 9 is past the limit of 8"),
        (samples.int4_weights, "tensors.0.quantization.scale", [-1], "scale -1 is not a positive number"),
        (samples.int4_weights, "tensors.0.quantization.scale", [np.inf], "scale inf is not"),
        (samples.int4_weights, "tensors.0.quantization.zeroPoint", [128], "128 is outside the range of int8"),
        (samples.int4_weights, "tensors.1.quantization.zeroPoint", [0, 0], "4 scales have 2 zero points"),
        (samples.int4_weights, "tensors.1.quantization.quantizedDimension", 1, "4 scales do not fit axis 1"),
        (samples.conversions, "tensors.1.quantization", None, "'t1' has no scale"),
        (samples.conversions, "operators.0.inputs", [2], "'t2' is read before"),
        (samples.sparse_weights, "tensors.1.shape", [4, 3, 3, 2], "sparse index lies outside"),
        (samples.sparse_weights, "tensors.1.shape", [4, 3, 3, 1 << 28], "past the limit of 256 times its size"),
        (samples.sparse_weights, "tensors.1.sparsity.traversalOrder", [0, 0, 1, 2], "no permutation"),
        (samples.sparse_weights, "buffers.1.data", [0] * 8, "more values than its buffer has"),
        (samples.branches, "operators.0.builtinOptions.elseSubgraphIndex", 0, "subgraph 0 calls itself"),
        (samples.branches, "operators.0.builtinOptions.elseSubgraphIndex", 3, "subgraph 3 does not exist"),
        (samples.detector, "operators.0.customOptions", [1, 2, 3], "options are missing or damaged"),
        (samples.pool_and_unpool, "operators.0.customOptions", [1], "options are too short"),
        (samples.free_batch, "signatureDefs.0.inputs.0.tensorIndex", 999, "signature names tensor 999"),
        (samples.appended_buffers, "description", "packed again, without the weights", "truncated or damaged"),
        (samples.described, "buffers.1.data", [255] * 9, "TFLITE_METADATA is damaged"),
    ],
)
def test_inconsistent_file_is_refused(sample, path, value, message):
    with pytest.raises(lamina.Error, match=message):
        run_lamina(edited(sample, path, value), sample()[1])


def test_every_unsupported_node_is_listed_with_its_reason():
    builder = ModelBuilder()
    x, order = builder.input(Tensor(shape=(2, 2))), builder.input(Tensor(np.int32, (2,)))
    outputs = builder.operator("MATRIX_DIAG", [x]) + builder.operator("edgetpu-custom-op", [x])
    outputs += builder.operator("TRANSPOSE", [x, order])
    outputs += builder.operator("CAST", [x], [Tensor(np.complex64)])
    outputs += builder.operator("ADD", [x, x], options=table("AddOptions", fusedActivationFunction=5))
    with pytest.raises(lamina.UnsupportedError) as raised:
        lamina.InferenceSession(builder.finish(outputs))
    for text in ("MATRIX_DIAG", "edgetpu-custom-op", "permutation is computed", "is complex64", "fused activation"):
        assert text in str(raised.value)


def chain_of_calls(depth, calls_each=1):
    builder = ModelBuilder()
    for level in range(depth + 1):
        if level:
            builder.start_subgraph()
        x = [builder.input(Tensor(shape=(1,)))]
        options = table("IfOptions", thenSubgraphIndex=level + 1, elseSubgraphIndex=level + 1)
        for _ in range(calls_each):
            x = (
                builder.operator("IF", [np.array([True]), *x], options=options)
                if level < depth
                else builder.operator("NEG", x)
            )
        content = builder.finish(x)
    return content


def test_nesting_is_limited():
    assert run_lamina(chain_of_calls(16), [np.float32([2])])[0] == -2
    with pytest.raises(lamina.LimitError, match="nested past the limit of 16"):
        lamina.InferenceSession(chain_of_calls(17))
    with pytest.raises(lamina.LimitError, match="limit of 1000000 nodes"):
        lamina.InferenceSession(chain_of_calls(12, calls_each=4))


def test_damaged_appended_file_is_named():
    with pytest.raises(lamina.ModelError, match=r"appended file 'names\.txt': its checksum is wrong"):
        lamina.InferenceSession(samples.described()[0].replace(b"bear", b"beer"))


def test_truncated_file_is_refused_by_name(tmp_path):
    content, path = samples.float16_weights()[0], tmp_path / "short.tflite"
    for size in range(8, len(content) - 4, 7):
        path.write_bytes(content[:size])
        with pytest.raises(lamina.ModelError, match=r"short\.tflite: .*truncated"):
            lamina.InferenceSession(path)


@pytest.mark.parametrize("sample", samples.SAMPLES, ids=lambda sample: sample.__name__)
def test_changed_bytes_give_a_model_or_an_error(sample):
    original, random, loaded = np.frombuffer(sample()[0], np.uint8), np.random.default_rng(1), 0
    for _ in range(200):
        content = original.copy()
        content[random.integers(8, len(content), 2)] = random.choice([0, 1, 2, 127, 255], 2)
        with contextlib.suppress(lamina.Error):
            lamina.InferenceSession(content.tobytes(), threads=1)
            loaded += 1
    assert 0 < loaded < 200


@pytest.mark.parametrize(("name", "operand"), [("RESIZE_NEAREST_NEIGHBOR", [8, 8]), ("REDUCE_MIN", [1])])
def test_a_quantised_result_of_plain_integers_is_refused(name, operand):
    x = np.zeros((2, 4, 5, 3), np.uint8)
    with pytest.raises(lamina.ModelError, match="integers that have no scale"):
        run_lamina(single_operator(name, [like(x), operand], [Tensor(np.uint8, scale=0.5)]), [x])
