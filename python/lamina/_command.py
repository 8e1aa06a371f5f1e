"""Calls the `lamina` command that comes with the package.

The slower standard modules are imported on use, so that a script that only runs a model starts quickly.
"""

import functools
import os
import sys
import warnings
from pathlib import Path
from typing import Any

from ._errors import ArgumentError, Error

FilePath = str | os.PathLike[str]
_USAGE_STATUS = 2
_SKIPPING_VERBS = ("run", "eval")


class JsonResult:
    """What a verb printed with `--format json`."""

    def __init__(self, json_text: str) -> None:
        self._json_text = json_text

    def to_dict(self) -> dict[str, Any]:
        import json

        return dict(json.loads(self._json_text))


@functools.cache
def _command() -> Path:
    from importlib import metadata

    package = Path(__file__).parent
    if (built := package.parents[1] / "lamina").is_file():  # the package is in a build folder
        return built
    for distribution in metadata.distributions(name="lamina", path=[str(package.parent)]):
        # In a wheel with its own libraries, the one on the PATH is a script that starts the first of these.
        for folder in ("lamina.scripts", "bin"):
            for file in distribution.files or ():
                if file.parts[-2:] == (folder, "lamina"):
                    return Path(file.locate())
    raise Error("the lamina command was not installed with this package")


def ask(verb: str, /, *operands: FilePath, **options: object) -> str:
    """The result of a verb that writes no file of its own, as JSON."""
    if "output" in options:
        raise ArgumentError(f"{verb} returns its result, and takes no `output`; a report has `save`")
    return call(verb, *operands, **options, format="json")


def _flags(name: str, value: object) -> list[str]:
    """A list repeats a flag, a dictionary gives NAME=VALUE pairs, and a tuple is a shape or some numbers."""

    def spell(one: object) -> str:
        return ("x" if name == "shape" else ",").join(map(str, one)) if isinstance(one, tuple) else str(one)

    if isinstance(value, dict):
        value = [f"{key}={spell(tuple(one) if isinstance(one, list) else one)}" for key, one in value.items()]
    return [
        f"--{name.replace('_', '-')}" + ("" if one is True else f"={spell(one)}")
        for one in (value if isinstance(value, list) else [value])
        if one is not None and one is not False
    ]


def _depth_in_package() -> int:
    """The `stacklevel` that makes a warning point at the user's own line."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, depth = frame.f_back, depth + 1
    return depth


def call(verb: str, /, *operands: FilePath, **options: object) -> str:
    """Gives what the verb prints. Its notes become warnings. `stdin` is its input, and any other option is a flag.

    A verb that skipped some files and gave results for the rest has not failed.
    """
    import subprocess

    stdin = str(options.pop("stdin", ""))
    flags = [flag for name, value in options.items() for flag in _flags(name, value)]
    command: list[FilePath] = [_command(), verb, *flags, "--", *operands]
    result = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", check=False)
    notes = "\n".join(line.removeprefix("lamina: ") for line in result.stderr.splitlines())
    if result.returncode and not (verb in _SKIPPING_VERBS and result.returncode == 1 and result.stdout):
        message = notes or f"lamina {verb} ended with status {result.returncode}"
        raise (ArgumentError if result.returncode == _USAGE_STATUS else Error)(message)
    if notes:
        warnings.warn(notes, stacklevel=_depth_in_package())
    return result.stdout
