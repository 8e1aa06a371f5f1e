"""The man page and the completion scripts, in the programs that read them."""

import re
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def flags(cli):
    """What --help lists, by verb."""
    verbs = re.findall(r"^  lamina ([a-z]+)", cli("--help").stdout, re.MULTILINE)
    return {verb: re.findall(r"^  (?:-., )?(--\S+)", cli(verb, "--help").stdout, re.MULTILINE) for verb in verbs}


def output_of(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    result = subprocess.run([program, *arguments], capture_output=True, text=True, check=True, **options)
    assert not result.stderr
    return result.stdout


def test_the_man_page_has_every_flag_under_its_verb(cli, flags):
    page = output_of("groff", "-man", "-Tascii", "-P-cbou", "-ww", input=cli("--manual").stdout)
    sections = re.split(r"^   lamina ([a-z]+)", page, flags=re.MULTILINE)
    listed = [re.findall(r"^ {7}(?:-., )?(--\S+)", text, re.MULTILINE) for text in sections[2::2]]
    assert dict(zip(sections[1::2], listed, strict=True)) == flags


def in_bash(script, line):
    words = re.findall(r"[=:]|[^=: ]+", line) + [""] * line.endswith(" ")
    current = re.split("[=: ]", line)[-1]
    call = 'COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _lamina lamina "$1"; echo "${COMPREPLY[@]}"'
    return output_of("bash", "-c", script + call, "bash", current, *words).split()


def in_fish(script, line):
    offers = output_of("fish", "--no-config", "-c", script + "complete -C $argv[1]", "--", line)
    return [re.split("[=:]", offer.split("\t")[0])[-1] for offer in offers.splitlines()]


@pytest.mark.parametrize(("shell", "complete"), [("bash", in_bash), ("fish", in_fish)])
def test_completion(cli, flags, shell, complete):
    script = cli("--completion", shell).stdout
    assert set(complete(script, "lamina ")) - {"help"} == set(flags)
    assert complete(script, "lamina pro") == ["profile"]
    assert set(complete(script, "lamina show --")) - {"--help"} == set(flags["show"])
    assert sorted(complete(script, "lamina run a.onnx --fuse ")) == ["all", "none", "ops"]
    assert complete(script, "lamina show --format=mark") == ["markdown"]
    assert complete(script, "lamina inspect zoo:yolov5n_") == ["yolov5n_int8"]


def test_zsh_is_given_every_flag(cli, flags):
    script = "compdef() { :; }; _arguments() { print -l -- $@; }\n" + cli("--completion", "zsh").stdout
    for verb, expected in flags.items():
        given = output_of("zsh", "-f", "-c", f"{script}words=(lamina {verb} -); CURRENT=3; _lamina")
        assert re.findall(r"^\*?(--[\w-]+)", given, re.MULTILINE) == ["--help", *expected]


def test_an_unknown_shell_is_wrong_usage(cli):
    assert "bash, zsh or fish" in cli("--completion", "tcsh", status=2).stderr == cli("--completion", status=2).stderr
