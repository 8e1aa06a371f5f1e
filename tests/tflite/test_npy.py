""".npy files through the command, with NumPy as the oracle."""

import io

import numpy as np
import pytest

from support.tflite_builder import Tensor, like, single_operator

TYPES = "float16 float32 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def saved(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.fixture
def pass_through(cli, tmp_path):
    def run(array, content, status=0):
        native = np.dtype(array.dtype.type)
        model = single_operator(
            "RESHAPE", [like(array), np.int32(array.shape)], [Tensor(native.type, array.shape, name="y")]
        )
        (tmp_path / "same.tflite").write_bytes(model)
        (tmp_path / "x.npy").write_bytes(content)
        result = cli(
            "run", tmp_path / "same.tflite", tmp_path / "x.npy", "--save-tensors", tmp_path / "out", status=status
        )
        return result.stderr if status else np.load(next((tmp_path / "out").rglob("*.npy")))

    return run


@pytest.mark.parametrize(
    "array",
    [
        *(VALUES.astype(name) for name in TYPES.split()),
        VALUES.astype(">f4"),
        np.asfortranarray(VALUES),
        np.asfortranarray(VALUES.astype(">i8")),
        VALUES.ravel(),
        VALUES[:, :0],
        np.array(3, np.float32),
    ],
    ids=lambda array: f"{array.dtype.str}{array.strides}",
)
def test_array_comes_back_native_and_row_major(array, pass_through):
    np.testing.assert_array_equal(pass_through(array, saved(array)), array.astype(array.dtype.type), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_are_read(version, pass_through):
    np.testing.assert_array_equal(pass_through(VALUES, saved(VALUES, version)), VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(VALUES)[:-1], "needs 96 bytes, and there are 95"),
        (saved(VALUES)[:40], "header is truncated"),
        (saved(VALUES).replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
        (saved(VALUES).replace(b"(2, 3", b"(2,-3"), "not a tuple of sizes"),
        (saved(VALUES.astype(np.complex64)), "element type 'c8'"),
        (saved(np.array([None])), "element type 'O'"),
        (saved(np.zeros(2, [("a", "f4")])), "array of records"),
        (saved(np.zeros([1] * 9)), "limit of 8"),
        (b"PK\3\4" + bytes(40), ".npz archive"),
        (b"1, 2, 3, 4, 5, 6", "not a .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_named_with_its_cause(content, message, pass_through):
    error = pass_through(VALUES, content, status=1)
    assert "x.npy" in error
    assert message in error
