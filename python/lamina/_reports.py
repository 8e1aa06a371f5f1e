"""The verbs that make reports. Each takes its command's flags as keywords."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._command import FilePath, JsonResult, ask, call


class _Document(JsonResult):
    """Has the command write it in the other formats."""

    def render(self, format: str = "text", *, wide: bool = False) -> str:
        """In any of the command's formats."""
        return self._write(format=format, wide=wide)

    def save(self, path: FilePath, format: str | None = None) -> None:
        """Without `format`, the extension picks it."""
        self._write(output=path, format=format)

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        page = html.escape(self.render("html"))
        return f'<iframe srcdoc="{page}" style="width: 100%; height: 720px; border: 0"></iframe>'

    def _write(self, **options: object) -> str:
        raise NotImplementedError


class Report(_Document):
    """Times by layer, with findings. It prints as a table, and displays as a page in a notebook."""

    def _write(self, **options: object) -> str:
        return call("show", "-", stdin=self._json_text, **options)


class Ranking(Report):
    """The reports of every target. It prints as one table, a target to a row."""

    def __init__(self, json_text: str, table: str) -> None:
        super().__init__(json_text)
        self._table = table

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._table)}</pre>"


class Comparison(_Document):
    """Two reports, layer beside layer. It prints and displays as a report does."""

    def _write(self, **options: object) -> str:
        import json

        content = self.to_dict()
        with _as_files(*(Report(json.dumps(content[side])) for side in "ab")) as files:
            return call("compare", *files, **options)


@contextmanager
def _as_files(*reports: Report | FilePath) -> Iterator[list[FilePath]]:
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        files: list[FilePath] = []
        for number, report in enumerate(reports):
            if isinstance(report, Report):
                path = Path(folder, f"{number}.json")
                path.write_text(report._json_text, encoding="utf-8")
                report = path
            files.append(report)
        yield files


def profile(model: FilePath, *inputs: FilePath, **options: object) -> Report:
    """Measures a model, layer by layer: `profile("a.onnx", threads=1, runs=50)`."""
    return Report(ask("profile", model, *inputs, **options))


def inspect(model: FilePath, **options: object) -> Report:
    """A model's ports, counts and fused plan, with no run."""
    return Report(ask("inspect", model, **options))


def tune(model: FilePath, *inputs: FilePath, **options: object) -> Report:
    """Searches kernel choices for this machine, and remembers them."""
    return Report(ask("tune", model, *inputs, **options))


def estimate(model: FilePath, target: FilePath, **options: object) -> Report:
    """Predicts a model's time on an NPU. `target` is a name, a target file, or "all" for a `Ranking`."""
    json_text = ask("estimate", model, target=target, **options)
    if target == "all":
        return Ranking(json_text, call("estimate", model, target=target, **options))
    return Report(json_text)


def show(report: FilePath, **options: object) -> Report:
    """Reads a vendor's report, or one of Lamina's."""
    return Report(ask("show", report, **options))


def compare(*reports: Report | FilePath, **options: object) -> Comparison:
    """Two reports, or the two series of one."""
    with _as_files(*reports) as files:
        return Comparison(ask("compare", *files, **options))
