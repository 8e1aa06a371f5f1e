"""A bad file gets one clear error, and one past a limit gets it within bounded memory."""

import itertools
import os
import pickle
import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from onnx_cases import CASES, branch, call, f32, floats, function, graph, image, one, subgraph, with_functions

import lamina
from support import assert_close, run_lamina

GOOD = one("Conv", 17, image, floats(2, 4, 3, 3))[0]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.fixture
def refusal(cli, tmp_path):
    """The command's one line of complaint about a model, some bytes, or with None what is at model.onnx."""

    def run(content=None):
        path = tmp_path / "model.onnx"
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        result = cli("profile", path, "--threads", 1, status=1, preexec_fn=cap_memory)
        assert result.stdout == ""
        assert result.stderr.count("\n") == 1
        assert str(path) in result.stderr
        return result.stderr

    return run


def field(number, payload):
    """A length-delimited field. Another copy of a message's field merges into the first."""
    length, encoded = len(payload), bytearray([number << 3 | 2])
    while length >= 128:
        encoded.append(length & 127 | 128)
        length >>= 7
    return bytes([*encoded, length]) + payload


def model_of(*nodes, constants=None):
    return graph(nodes, {"x": image}, constants)[0]


def test_missing_file_and_folder(refusal, tmp_path):
    assert "No such file" in refusal()
    (tmp_path / "model.onnx").mkdir()
    assert "Is a directory" in refusal()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS pointer"),
        (b"PK\3\4" + bytes(30), "PyTorch checkpoint"),
        (pickle.dumps({"weights": [1]}, 2), "PyTorch checkpoint"),
        (b"\xef\xbb\xbf\n\n<!DOCTYPE html><html>", "HTML"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "JPEG"),
        (b"\x89PNG\r\n\x1a\n", "PNG"),
        (b"just some words\n", "not an ONNX or TFLite model"),
        (bytes(100), "not an ONNX or TFLite model"),
        (GOOD.SerializeToString()[:200], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_kind_of_file(content, cause, refusal):
    assert cause in refusal(content)


def test_every_truncation_is_refused():
    content = GOOD.SerializeToString()
    for size in range(1, len(content)):
        with pytest.raises(lamina.ModelError, match="truncated"):
            lamina.InferenceSession(content[:size])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([make_node("Add", ["x", "t"], ["y"]), make_node("Neg", ["y"], ["t"])], "cycle"),
        ([make_node("If", ["x"], ["y"], then_branch=branch("Neg", "y"), else_branch=branch("Neg", "x"))], "cycle"),
        ([make_node("Add", ["x", "ghost"], ["y"], "sum")], 'node "sum" (Add): tensor "ghost" is not defined'),
        ([make_node("Neg", ["x"], ["y"]), make_node("Abs", ["x"], ["y"])], '"y" is defined twice'),
        ([make_node("Neg", ["x"], ["x"])], '"x" is defined twice'),
        ([make_node("Neg", ["x"], ["t"])], '"y" is not defined'),
    ],
)
def test_inconsistent_graph(nodes, cause, refusal):
    assert cause in refusal(model_of(*nodes))


@pytest.mark.parametrize(
    ("dims", "cause"),
    [([3], "holds 8 bytes"), ([-2], "negative"), ([1] * 9, "limit of 8"), ([2**62, 4], "memory")],
)
def test_constant_of_the_wrong_size(dims, cause, refusal):
    model = model_of(make_node("Add", ["x", "k"], ["y"]), constants={"k": floats(2)})
    model.graph.initializer[0].dims[:] = dims
    assert cause in refusal(model)


@pytest.mark.parametrize(("dims", "cause"), [([5, 5], "outside shape 5x5"), ([1 << 15, 1 << 15], "limit of 2048 MiB")])
def test_sparse_weights_of_the_wrong_size(dims, cause, refusal):
    model = onnx.ModelProto.FromString(CASES["sparse_places"][0].SerializeToString())
    model.graph.sparse_initializer[0].dims[:] = dims
    assert cause in refusal(model)


def test_bytes_that_are_no_sequence(refusal):
    assert "is not a sequence" in refusal(one("SequenceAt", 17, np.ones(200, np.int64), np.int64(0))[0])


def test_rank_limit(refusal):
    assert "limit of 8" in refusal(one("Relu", 17, np.zeros([1] * 9, f32))[0])
    assert "limit of 8" in refusal(one("Reshape", 17, floats(1), np.ones(9, np.int64))[0])


def test_file_size_limit(refusal, tmp_path):
    onnx.save(GOOD, tmp_path / "model.onnx")
    os.truncate(tmp_path / "model.onnx", (2 << 30) + 1)
    assert "limit of 2048 MiB" in refusal()


def test_node_limit(refusal):
    node = field(1, make_node("Relu", ["x"], ["unused"]).SerializeToString())
    assert "limit of 1000000" in refusal(GOOD.SerializeToString() + field(7, node * 1_000_000))
    assert "limit of 1000000" in refusal(GOOD.SerializeToString() + field(7, field(1, b"") * 2_000_000))


def nested(depth):
    node = make_node("Neg", ["x"], ["y0"])
    for level in range(depth):
        inner = subgraph([node], {f"y{level}": (TensorProto.FLOAT, None)})
        node = make_node("If", ["c"], [f"y{level + 1}"], then_branch=inner, else_branch=branch("Abs", "x"))
    return graph([node], {"x": image, "c": np.array(True)}, outputs={f"y{depth}": f32})


def test_depth_limit(refusal):
    assert_close(run_lamina(*nested(16)), [-image], 0)
    assert "limit of 16" in refusal(nested(17)[0])
    body = b""
    for _ in range(5000):
        body = field(1, field(5, field(6, body)))
    assert "limit of 16" in refusal(GOOD.SerializeToString() + field(7, body))


def test_functions_cannot_expand_without_bound(refusal):
    def calling(functions):
        return with_functions(graph([call("F0", ["x"], ["y"])], {"x": image}), *functions)[0]

    assert "calls itself" in refusal(calling([function("F0", ["a"], ["b"], [call("F0", ["a"], ["b"])])]))
    doubling = [
        function(f"F{level}", ["a"], ["b"], [call(f"F{level + 1}", [a], [b]) for a, b in ("at", "tb")])
        for level in range(40)
    ]
    assert "past the limit" in refusal(calling(doubling))


def test_plan_larger_than_memory(refusal):
    assert "memory" in refusal(one("Expand", 17, floats(1), np.int64([1 << 16, 1 << 15]))[0])
    crop = f32([0, 0, 0.5, 0.5, 1, 1, 1, 1]), None, np.int64([1, 1 << 31, 3, 3])
    resize = one("Resize", 17, image, *crop, mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    assert "memory" in refusal(resize[0])


@pytest.mark.parametrize("order", [1, -1], ids=["sorted", "reversed"])
def test_long_chain(order):
    """Anything recursive would overflow the stack here, and anything quadratic would take minutes."""
    names = ["x", *(f"t{index}" for index in range(100_000 - 1)), "y"]
    nodes = [make_node("Add", [a, "one"], [b]) for a, b in itertools.pairwise(names)]
    model, feed = graph(nodes[::order], {"x": f32([0, 5])}, {"one": f32(1)})
    assert_close(run_lamina(model, feed), [f32([100_000, 100_005])], 0)
