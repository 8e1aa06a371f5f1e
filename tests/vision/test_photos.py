"""Photos as cameras and editors save them, and their way into a tensor."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import pictures
from support.vision import identity, run_json, save, save_photo

PICTURE = pictures.synthetic_picture(48, 80, 1)


@pytest.fixture
def tensor_of(cli, tmp_path):
    """The input that a photo becomes. By default it is the decoded picture itself."""

    def run(photo, *flags, shape=(1, "height", "width", 3), dtype=np.uint8):
        model = save(identity(shape, dtype), tmp_path / "identity.onnx")
        cli("run", model, photo, "--save-tensors", tmp_path, *(flags or ("--preprocess", "multiple=1")))
        return np.load(tmp_path / "y.npy")[0]

    return run


def assert_within(actual, expected, levels):
    assert actual.shape == np.shape(expected)
    assert np.abs(np.float64(actual) - expected).max() <= levels


def encoded(kind, **options):
    stream = io.BytesIO()
    Image.fromarray(PICTURE).save(stream, kind, **options)
    return stream.getvalue()


def png(width, height, depth, colour_type, rows):
    chunks = [b"IHDR" + struct.pack(">IIBBxxx", width, height, depth, colour_type), b"IDAT" + zlib.compress(rows)]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in [*chunks, b"IEND"])
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("png-in-disguise.jpg", "RGB", {"format": "PNG"}),
        ("a.png", "1", {}),
        ("a.png", "L", {}),
        ("a.png", "LA", {}),
        ("a.png", "P", {}),
        ("a.png", "P", {"transparency": 3}),
        ("a.png", "RGBA", {}),
    ],
)
def test_every_colour_mode_decodes_as_pillow_does(tensor_of, tmp_path, name, mode, options):
    Image.fromarray(PICTURE).convert(mode).save(tmp_path / name, **options)
    assert_within(tensor_of(tmp_path / name), np.asarray(Image.open(tmp_path / name).convert("RGB")), 1)


def test_ycck(tensor_of, tmp_path):
    # Pillow writes plain CMYK. With the Adobe marker's transform set to 2, the same planes are YCCK.
    inverted_planes = np.dstack([Image.fromarray(255 - PICTURE).convert("YCbCr"), np.full(PICTURE.shape[:2], 255)])
    stream = io.BytesIO()
    Image.frombytes("CMYK", PICTURE.shape[1::-1], np.uint8(255 - inverted_planes).tobytes()).save(
        stream, "JPEG", quality=100
    )
    content = bytearray(stream.getvalue())
    content[content.index(b"Adobe") + 11] = 2
    (tmp_path / "a.jpg").write_bytes(content)
    assert_within(tensor_of(tmp_path / "a.jpg"), PICTURE, 6)


def test_sixteen_bits(tensor_of, tmp_path):
    rows = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in PICTURE)
    (tmp_path / "a.png").write_bytes(png(80, 48, 16, 2, rows))
    assert_within(tensor_of(tmp_path / "a.png"), PICTURE, 0)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tensor_of, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PICTURE).save(tmp_path / name, exif=exif)
    assert_within(tensor_of(tmp_path / name), np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / name))), 1)


def test_a_large_jpeg_is_decoded_smaller_and_keeps_its_own_size(cli, tensor_of, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PICTURE).resize((1001, 603)).save(tmp_path / "a.jpg", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    tensor = tensor_of(tmp_path / "a.jpg", "--preprocess", "filter=antialias", shape=(1, 32, 32, 3))
    assert np.abs(np.float64(tensor) - pictures.stretch(upright, 32, 32)).mean() < 1.5
    (result,) = run_json(cli, "run", tmp_path / "identity.onnx", tmp_path / "a.jpg")["results"]
    assert (result["width"], result["height"]) == (603, 1001)


def test_a_jpeg_that_lacks_only_its_end_mark(tensor_of, tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded("JPEG")[:-2])
    assert_within(tensor_of(tmp_path / "a.jpg"), np.asarray(Image.open(io.BytesIO(encoded("JPEG")))), 1)


def with_jpeg_size(side):
    content = bytearray(encoded("JPEG"))
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    return content


BAD_PHOTOS = {
    "empty": (b"", "empty"),
    "text": (b"hello", "not a JPEG or PNG"),
    "gif": (encoded("GIF"), "not a JPEG or PNG"),
    "short jpeg": (encoded("JPEG")[:-300], "cut short"),
    "short progressive jpeg": (encoded("JPEG", progressive=True)[:-300], "cut short"),
    "jpeg header": (encoded("JPEG")[:30], "bad JPEG"),
    "short png": (encoded("PNG")[:-300], "cut short"),
    "huge jpeg": (with_jpeg_size(20000), "200 megapixels"),
    "huge png": (png(20000, 20000, 8, 2, b""), "200 megapixels"),
}


@pytest.mark.parametrize("kind", BAD_PHOTOS)
def test_a_bad_photo_is_one_clear_error(cli, tmp_path, kind):
    content, cause = BAD_PHOTOS[kind]
    (tmp_path / "bad.jpg").write_bytes(content)
    result = cli("run", save(identity((1, 8, 8, 3)), tmp_path / "m.onnx"), tmp_path / "bad.jpg", status=1)
    (line,) = result.stderr.splitlines()
    assert "bad.jpg" in line and cause in line and not result.stdout


def bilinear(picture, height, width):
    """Half-pixel centres and no antialiasing, as OpenCV and TensorFlow resize."""
    for axis, size in enumerate((height, width)):
        own = picture.shape[axis]
        centres = (np.arange(size) + 0.5) * own / size - 0.5
        picture = np.apply_along_axis(lambda line, at=centres: np.interp(at, np.arange(len(line)), line), axis, picture)
    return picture


@pytest.mark.parametrize("size", [(48, 80), (17, 23), (100, 131), (5, 200), (4, 4)])
def test_resizing(tensor_of, tmp_path, size):
    photo, shape = save_photo(tmp_path / "a.png", 48, 80, 1), (1, *size, 3)
    assert_within(tensor_of(photo, shape=shape), bilinear(PICTURE, *size), 0.55)
    assert_within(
        tensor_of(photo, "--preprocess", "filter=antialias", shape=shape), pictures.stretch(PICTURE, *size), 1
    )


def test_a_photo_of_one_pixel(tensor_of, tmp_path):
    Image.new("RGB", (1, 1), (9, 99, 199)).save(tmp_path / "a.png")
    assert (tensor_of(tmp_path / "a.png", "--resize", "crop", shape=(1, 8, 8, 3)) == (9, 99, 199)).all()


def test_letterbox_pad_and_crop(tensor_of, tmp_path):
    photo, shape = save_photo(tmp_path / "a.png", 48, 80, 1), (1, 80, 80, 3)
    boxed = tensor_of(photo, "--preprocess", "resize=letterbox fill=114", shape=shape)
    assert_within(boxed, pictures.letterbox(PICTURE, 80, 80), 0)
    padded = tensor_of(photo, "--preprocess", "resize=pad fill=114", shape=shape)
    assert_within(padded, pictures.letterbox(PICTURE, 80, 80, centred=False), 0)
    assert_within(tensor_of(photo, "--resize", "crop", shape=(1, 48, 48, 3)), PICTURE[:, 16:64], 0)
    cropped = tensor_of(photo, "--preprocess", "resize=crop crop=0.875", shape=(1, 42, 42, 3))
    assert_within(cropped, PICTURE[3:45, 19:61], 0)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--preprocess", "raw"], PICTURE),
        (["--preprocess", "unit"], pictures.unit(PICTURE)),
        (["--preprocess", "signed"], PICTURE / 127.5 - 1),
        (["--preprocess", "imagenet", "--resize", "stretch"], pictures.imagenet(PICTURE)),
        (["--preprocess", "yolox"], PICTURE[..., ::-1]),
        (["--preprocess", "ultraface"], (PICTURE - 127.0) / 128),
        (["--preprocess", "ppocr-det"], pictures.imagenet(PICTURE[..., ::-1])),
        (["--mean", "1,2,3", "--std", "2", "--colour", "bgr"], (PICTURE[..., ::-1] - np.float32([1, 2, 3])) / 2),
    ],
)
def test_normalisation_in_both_layouts(tensor_of, tmp_path, flags, expected):
    photo = save_photo(tmp_path / "a.png", 48, 80, 1)
    assert_within(tensor_of(photo, *flags, shape=(1, 48, 80, 3), dtype=np.float32), expected, 1e-5)
    planar = tensor_of(photo, *flags, shape=(2, 3, 48, 80), dtype=np.float16)
    assert_within(planar.transpose(1, 2, 0), expected, 2e-3)


def test_grey_and_integer_inputs(tensor_of, tmp_path):
    photo, raw = save_photo(tmp_path / "a.png", 48, 80, 1), ("--preprocess", "raw")
    assert_within(tensor_of(photo, shape=(1, 1, 48, 80))[0], np.asarray(Image.open(photo).convert("L")), 0)
    assert_within(tensor_of(photo, *raw, shape=(1, 48, 80, 3), dtype=np.int8), PICTURE - 128.0, 0)
    assert_within(tensor_of(photo, *raw, shape=(1, 48, 80, 3), dtype=np.int32), PICTURE, 0)


@pytest.mark.parametrize(
    ("flags", "declared", "expected"),
    [
        (["--preprocess", "yunet"], ("h", "w"), (64, 96)),
        (["--preprocess", "yolo"], ("h", "w"), (384, 640)),
        (["--preprocess", "imagenet"], ("h", "w"), (224, 224)),
        (["--preprocess", "ppocr-rec"], (30, "w"), (30, 50)),
        (["--preprocess", "yolo", "--shape", "x=1x3x40x24"], ("h", "w"), (40, 24)),
    ],
)
def test_free_sides_follow_the_photo(tensor_of, tmp_path, flags, declared, expected):
    photo = save_photo(tmp_path / "a.png", 48, 80)
    assert tensor_of(photo, *flags, shape=("n", 3, *declared), dtype=np.float32).shape == (3, *expected)
