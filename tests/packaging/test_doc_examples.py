"""The manual's examples run as written, in a folder that holds model.onnx, photo.jpg and photos/."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from support.vision import save, save_photo, yolov5

PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
ELSEWHERE = ("--host", "--device")  # another machine, or hardware that this one may lack
OUTPUTS = ("-o", "--output", "--tail", "--save-tensors", "--save-inputs")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [text for name, text in found if re.fullmatch(language, name)]


def commands(page):
    """The arguments of each `lamina` line in a page's blocks, up to any pipe or redirection."""
    text = "".join(blocks(page, "|sh|console")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\$ )?(?:build/)?lamina ([^|>&;\n]*)", text, re.MULTILINE)
    return [shlex.split(line.partition(" #")[0]) for line in lines]


def can_run(arguments):
    """Not with a placeholder such as MODEL, or with a file that only the reader has."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        names_a_file = re.search(r"/|\.[a-z]+$", word) or before in ("--data", "--calib")
        absent = names_a_file and before not in OUTPUTS and not Path(word.rpartition("=")[2]).exists()
        if absent or word.startswith(ELSEWHERE) or re.fullmatch(r"[A-Z]{3,}\W*", word):
            return False
    return True


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(yolov5(), tmp_path / "model.onnx", names="{0: 'cat', 1: 'dog', 2: 'bear'}", stride="32")
    (tmp_path / "photos").mkdir()
    for seed, name in enumerate(["photo.jpg", "photos/a.jpg", "photos/b.jpg"]):
        save_photo(tmp_path / name, seed=seed)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands(cli, folder, page):
    for verb, *arguments in commands(page):
        if can_run(arguments):
            result = cli(verb, *arguments, *["--budget=0.2"] * (verb == "tune"), status=None)
            assert result.returncode in (0, 3), f"lamina {verb} {shlex.join(arguments)}: {result.stderr}"


@pytest.mark.parametrize("page", PAGES)
def test_every_verb_and_flag_exists(cli, page):
    in_text = [line.split() for line in re.findall(r"`lamina ([a-z][^`]*)`", PAGES[page].read_text())]
    for verb, *arguments in commands(page) + in_text:
        flags = [word.partition("=")[0] + "=1" for word in arguments if word.startswith("--") and word != "--help"]
        for flag in flags or ["--help"]:
            assert "unknown" not in cli(verb, flag, "--help", status=None).stderr, (verb, flag)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python(folder, page):
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)


def test_the_c_fragments_compile():
    head = "#include <lamina.h>\n#include <stdio.h>\n"
    head += "void f(lamina_model *model, lamina_session *session, lamina_tensor *inputs, lamina_tensor *outputs)"
    for fragment in blocks("c-api.md", "c"):
        command = ["cc", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
        subprocess.run(command, input=f"{head} {{{fragment}}}", text=True, check=True)
