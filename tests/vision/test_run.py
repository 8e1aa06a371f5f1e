"""The command's frame, and `lamina run` on files and folders."""

import json
import os
import pty
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image

from support import BUILD, make_model, single_node
from support.vision import classifier, identity, run_json, save, save_photo


@pytest.fixture
def model(tmp_path):
    return save(classifier(), tmp_path / "m.onnx")


@pytest.fixture
def photo(tmp_path):
    return save_photo(tmp_path / "a.png")


def test_help_and_version(cli):
    assert cli("--version").stdout.startswith("lamina 0.")
    assert "lamina run MODEL INPUT..." in cli("--help").stdout
    assert "--fuse all|ops|none" in cli("run", "--help").stdout == cli("help", "run").stdout
    assert "Usage" in cli(status=2).stderr
    assert "did you mean 'profile'?" in cli("proflie", status=2).stderr
    assert "did you mean --colour?" in cli("run", "--color=bgr", status=2).stderr
    assert "--wide takes no value" in cli("show", "--wide=1", status=2).stderr
    assert "did you mean 'profile'?" in cli("benchmark", status=2).stderr
    assert "did you mean --score?" in cli("run", "--conf=0.3", status=2).stderr
    assert "unknown command 'walk'" in cli("walk", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--bogus"], "unknown flag '--bogus'"),
        (["--threads"], "needs a value"),
        (["--threads", "0"], "whole number"),
        (["--score", "nan"], "number from 0 to 1"),
        (["--fuse", "some"], "all, ops, none"),
        (["--format", "xml"], "text, json, png"),
        (["--preprocess", "mine"], "no preset 'mine'"),
        (["--preprocess", "raw colour=cmyk"], "rgb, bgr, grey"),
        (["--mean", "1,2"], "one for each colour"),
        (["--std", "0"], "std takes"),
        (["--mean", "0.485,0.456,0.406", "--std", "0.2"], "--mean 123.675,116.28,103.53 --std 51,51,51"),
        (["--decode", "ssd"], "DetectionPostProcess"),
        (["--shape", "z=1x3x64x64"], "'x' (?x3x64x64)"),
        (["--shape", "1x3x64xa"], "1x3x640x640"),
        (["--shape", "1x3x32x32"], "has the shape"),
    ],
)
def test_wrong_usage(cli, model, photo, flags, message):
    result = cli("run", model, photo, *flags, status=2)
    assert result.stderr.startswith("lamina: ") and message in result.stderr and not result.stdout


@pytest.mark.parametrize("fault", ["missing", "truncated", "photo", "folder", "unsupported"])
def test_a_bad_model_is_one_clear_error(cli, tmp_path, model, photo, fault):
    path = tmp_path / "bad.onnx"
    if fault == "unsupported":
        image = {"x": (np.uint8, (1, 3, 8, 8))}
        save(make_model([make_node("Mystery", ["x"], ["y"], domain="other")], image, {"y": image["x"]}), path)
    elif fault == "folder":
        path.mkdir()
    elif fault != "missing":
        path.write_bytes(model.read_bytes()[:5000] if fault == "truncated" else photo.read_bytes())
    result = cli("run", path, photo, status=1)
    assert result.stderr.count("lamina: ") == 1 and result.stderr.count("bad.onnx") == 1 and not result.stdout
    assert fault != "unsupported" or "Mystery" in result.stderr


def test_a_name_cannot_drive_the_terminal(cli, model):
    assert cli("run", model, "a\x1b[2J.jpg", status=1).stderr.startswith("lamina: a\\x1b[2J.jpg: ")


def test_a_bad_photo_in_a_folder_is_named_and_skipped(cli, tmp_path, model):
    folder = tmp_path / "photos"
    good = [save_photo(folder / "a.png"), save_photo(folder / "deep" / "a.jpg")]
    for name in ("b.jpg", "._a.jpg", "notes.txt"):
        (folder / name).write_text("not a photo")
    result = cli("run", model, folder, "-o", tmp_path / "out.json", "--save-tensors", tmp_path / "t", status=1)
    document = json.loads((tmp_path / "out.json").read_text())
    assert [entry["input"] for entry in document["results"]] == list(map(str, good))
    assert document["skipped"] == [str(folder / "b.jpg")] and "b.jpg" in result.stderr and "1 of 3" in result.stderr
    assert len(list((tmp_path / "t").glob("*/y.npy"))) == 2


def test_photos_read_ahead_give_what_each_gives_alone(cli, tmp_path, model):
    folder = tmp_path / "photos"
    for seed in range(40):  # more than three readers hold at once
        save_photo(folder / f"{seed:02}.jpg", 40 + seed, 90 - seed, seed)
    (folder / "07.jpg").write_bytes(b"RIFF\0\0\0\0WEBPVP8 ")
    np.save(folder / "24.npy", np.zeros((1, 3, 64, 64), np.uint8))
    alone, ahead = (
        cli("run", model, folder, "--threads", threads, "--isa", "reference", status=1) for threads in (1, 3)
    )
    assert (ahead.stdout, ahead.stderr) == (alone.stdout, alone.stderr)
    assert ahead.stdout.count("score") == 40 and "07.jpg: not a JPEG or PNG file: it looks like WebP" in ahead.stderr


def test_pictures_of_a_folder(cli, tmp_path, model):
    folder, pictures = tmp_path / "photos", tmp_path / "new/pictures"
    photos = [save_photo(folder / name, 200, 300) for name in ("mon café.png", "deep/mon café.jpg")]
    cli("run", model, folder, "--save-pictures", pictures)
    cli("run", model, photos[1], "-o", tmp_path / "one.jpeg")
    assert sorted(path.name for path in pictures.iterdir()) == ["mon café-2.jpg", "mon café.jpg"]
    assert (pictures / "mon café.jpg").read_bytes() == (tmp_path / "one.jpeg").read_bytes()
    change = np.abs(np.float32(Image.open(pictures / "mon café-2.jpg")) - np.float32(Image.open(photos[0])))
    assert change[:10, :40].mean() > 20 > change[100:].mean()
    assert "holds the input" in cli("run", model, folder, "--save-pictures", folder / "deep", status=2).stderr
    assert "--save-pictures" in cli("run", model, folder, "-o", tmp_path / "all.png", status=2).stderr
    assert "No space" in cli("run", model, photos[0], "-o", "/dev/full", "--format", "jpg", status=1).stderr


def test_an_output_that_cannot_be_written_is_refused_before_the_work(cli, tmp_path):
    for output in (tmp_path / "absent/report.json", tmp_path):
        assert f"{output}: " in cli("tune", "no model", "-o", output, status=1).stderr


def test_progress_shows_only_on_a_terminal(cli, tmp_path):
    # The first input is a pipe, which holds the command back until a bar is due.
    model, array, pipe = save(identity((1,)), tmp_path / "m.onnx"), tmp_path / "x.npy", tmp_path / "pipe.npy"
    np.save(array, np.uint8([1]))
    os.mkfifo(pipe)

    def feed():
        with pipe.open("wb") as stream:
            time.sleep(0.2)
            stream.write(array.read_bytes())

    screen, terminal = pty.openpty()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(feed)
        assert not cli("run", model, pipe, array).stderr
        pool.submit(feed)
        cli("run", model, pipe, array, capture_output=False, stdout=subprocess.DEVNULL, stderr=terminal)
    os.close(terminal)
    assert b"] 1/2" in os.read(screen, 4096)
    os.close(screen)


def test_an_interrupted_run_leaves_no_file(tmp_path, model):
    os.mkfifo(pipe := tmp_path / "pipe.jpg")
    process = subprocess.Popen([BUILD / "lamina", "run", model, pipe, "-o", tmp_path / "out.json"])
    with pipe.open("wb"):  # which returns once the work has begun
        process.terminate()
        process.wait()
    assert sorted(tmp_path.iterdir()) == [model, pipe]


def test_an_empty_folder(cli, tmp_path, model):
    (tmp_path / "none").mkdir()
    assert "holds no" in cli("run", model, tmp_path / "none", status=1).stderr


def test_outputs_are_whole_or_absent_and_spare_the_inputs(cli, tmp_path, model, photo):
    before = photo.read_bytes()
    cli("run", model, photo, "-o", photo, status=2)
    cli("run", model, tmp_path / "missing.jpg", "-o", tmp_path / "out.json", status=1)
    assert photo.read_bytes() == before and sorted(tmp_path.iterdir()) == [photo, model]
    assert "No space" in cli("run", model, photo, "-o", "/dev/full", status=1).stderr


def test_arrays_by_name_in_and_tensors_out(cli, tmp_path):
    a, b = np.float32([[1, 2, np.inf]]), np.float64([[10, 20, 30]])
    inputs = {"a": (np.float32, ("n", 3)), "b": (np.float32, ("n", 3))}
    model = save(single_node("Sub", inputs, outputs=["../out:0"]), tmp_path / "m.onnx")
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    files = [f"b={tmp_path / 'b.npy'}", tmp_path / "a.npy"]
    (tensor,) = run_json(cli, "run", model, *files, "--save-tensors", tmp_path / "t/u")["results"][0]["tensors"]
    assert [tensor[key] for key in ("shape", "min", "max", "not_finite")] == [[1, 3], -18, -9, 1]
    np.testing.assert_array_equal(np.load(tmp_path / "t/u/_._out_0.npy"), np.float32(a - b), strict=True)
    assert "'a' has no file" in cli("run", model, files[0], status=2).stderr


def test_each_item_of_a_batch_is_decoded(cli, tmp_path, model):
    batch = np.random.default_rng(0).integers(0, 256, (2, 3, 64, 64), np.uint8)
    np.save(tmp_path / "x.npy", batch)
    results = run_json(cli, "run", model, tmp_path / "x.npy", "--save-tensors", tmp_path)["results"]
    assert [r["classes"][0]["score"] for r in results] == pytest.approx(np.load(tmp_path / "y.npy").max(1))


def test_an_array_of_the_wrong_kind(cli, tmp_path, model):
    np.save(tmp_path / "x.npy", np.zeros((1, 64, 64, 3), np.float32))
    message = cli("run", model, tmp_path / "x.npy", status=1).stderr
    assert "float32 1x64x64x3" in message and "uint8 ?x3x64x64" in message
