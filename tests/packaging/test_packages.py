"""The installed library, the .deb and the wheel, each used from outside the checkout."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import lamina
from bench.networks import make_networks
from support import BUILD, ROOT, run_lamina


def run(*command, **environment):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(target, folder):
    run("make", "-C", ROOT, target, f"BUILD={folder / 'build'}", f"DIST={folder}", f"VENV={sys.prefix}", MAKEFLAGS="")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def example_output():
    [scores] = run_lamina("zoo:mobilenet_v2", [np.zeros((1, 3, 224, 224), np.float32)])
    return f"class {scores.argmax()}\n"


@pytest.mark.parametrize("static", [False, True])
def test_the_example_builds_with_pkg_config(prefix, example_output, tmp_path, static):
    library = next(prefix.rglob("liblamina.so")).parent
    flags = run(
        "pkg-config", "--cflags", "--libs", "lamina", *["--static"] * static, PKG_CONFIG_PATH=library / "pkgconfig"
    )
    run(
        "cc",
        "-Wall",
        "-Werror",
        *["-static"] * static,
        ROOT / "examples/classify.c",
        "-o",
        tmp_path / "classify",
        *flags.split(),
    )
    assert run(tmp_path / "classify", LD_LIBRARY_PATH=library) == example_output
    failure = subprocess.run([tmp_path / "classify", "absent"], capture_output=True, env={"LD_LIBRARY_PATH": library})
    assert (failure.returncode, b"absent" in failure.stderr) == (1, True)


def test_the_example_builds_with_cmake(prefix, example_output, tmp_path):
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "classify") == run(tmp_path / "classify_static") == example_output


def test_the_libraries_export_their_interface_and_nothing_else(prefix):
    def exports(path):
        return set(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", path).split())

    declared = set(re.findall(r"^LAMINA_API .*?(\w+)\(", (prefix / "include/lamina.h").read_text(), re.MULTILINE))
    assert exports(next(prefix.rglob("liblamina.so"))) == declared
    assert exports(lamina._core.__file__) == {"PyInit__core"}


def test_the_deb_holds_the_command_and_names_its_dependencies(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("*.deb")
    assert "libprotobuf-c" in run("dpkg-deb", "--field", package, "Depends")
    assert run("dpkg-deb", "--field", package, "Version").strip() == lamina.__version__
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert "Conv" in run(tmp_path / "root/usr/bin/lamina", "profile", "zoo:mobilenet_v2", "--runs", 2)


@pytest.mark.full
def test_the_wheel_works_alone_in_a_new_environment(tmp_path, monkeypatch):
    make("wheel", tmp_path)
    monkeypatch.chdir(tmp_path)
    run(sys.executable, "-m", "venv", "new")
    run("new/bin/pip", "install", *tmp_path.glob("*manylinux*.whl"))
    for model in ("zoo:yolov5n", make_networks()[0]):
        assert "Conv" in run("new/bin/lamina", "profile", model, "--runs", 2)
        assert "Conv" in run("new/bin/python", "-c", f"import lamina; print(lamina.profile('{model}', runs=2))")
    assert "lamina.libs/libprotobuf-c" in run("ldd", *tmp_path.glob("new/lib/*/site-packages/lamina/_core*.so"))
