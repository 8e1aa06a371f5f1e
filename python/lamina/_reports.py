"""Reports, made by the `lamina` command that comes with the package.

The slower standard modules are imported on use, so that a script that only runs a model starts quickly.
"""

import html
import os
from pathlib import Path
from typing import Any

from ._errors import ArgumentError, Error

FilePath = str | os.PathLike[str]
_USAGE_STATUS = 2


def _command() -> Path:
    from importlib import metadata

    package = Path(__file__).parent
    if (built := package.parents[1] / "lamina").is_file():  # the package is in a build folder
        return built
    for distribution in metadata.distributions(name="lamina", path=[str(package.parent)]):
        for file in distribution.files or ():
            if file.name == "lamina":
                return Path(file.locate())
    raise Error("the lamina command was not installed with this package")


def _call(verb: str, *operands: FilePath, **options: object) -> str:
    """Each option is a flag of the verb; a list repeats it."""
    import subprocess

    flags = [
        f"--{name.replace('_', '-')}" + ("" if one is True else f"={one}")
        for name, value in options.items()
        for one in (value if isinstance(value, list) else [value])
        if one is not None and one is not False
    ]
    command: list[FilePath] = [_command(), verb, *flags, "--", *operands]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode:
        message = result.stderr.strip() or f"lamina {verb} ended with status {result.returncode}"
        raise (ArgumentError if result.returncode == _USAGE_STATUS else Error)(message)
    return result.stdout


class Report:
    """Times by layer, with findings. It prints as a table, and displays as a page in a notebook."""

    def __init__(self, json_text: str) -> None:
        self._json_text = json_text

    def to_dict(self) -> dict[str, Any]:
        import json

        return dict(json.loads(self._json_text))

    def render(self, format: str = "text") -> str:
        """In any format of `lamina show`."""
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.json")
            path.write_text(self._json_text, encoding="utf-8")
            return _call("show", path, format=format)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        return f'<iframe srcdoc="{html.escape(self.render("html"))}" width="100%" height="600"></iframe>'


def profile(model: FilePath, *inputs: FilePath, **options: object) -> Report:
    """Measures a model as `lamina profile` does. The options are its flags: `profile("a.onnx", threads=1, runs=50)`."""
    return Report(_call("profile", model, *inputs, **options, format="json"))


def show(report: FilePath, **options: object) -> Report:
    """Reads a vendor's report, or one of Lamina's, as `lamina show` does."""
    return Report(_call("show", report, **options, format="json"))
