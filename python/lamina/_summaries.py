"""The verbs that work on photos or write models. Each takes its command's flags as keywords."""

import html
from typing import Any

from ._command import FilePath, JsonResult, ask, call


def _as_html(value: Any) -> str:
    """A dictionary is a table of its entries, and a list of dictionaries a table with a row for each."""

    def row(tag: str, cells: Any) -> str:
        return "".join(f'<{tag} style="text-align: left">{_as_html(cell)}</{tag}>' for cell in cells)

    if isinstance(value, dict):
        rows = [row("th", [key]) + row("td", [item]) for key, item in value.items() if item not in (None, [], {})]
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        rows = [row("th", value[0]), *(row("td", map(item.get, value[0])) for item in value)]
    elif isinstance(value, list):
        return ", ".join(map(_as_html, value))
    else:
        return html.escape(f"{value:.4g}" if isinstance(value, float) and not value.is_integer() else str(value))
    return "<table>" + "".join(f"<tr>{cells}</tr>" for cells in rows) + "</table>"


class Summary(JsonResult):
    """What a verb found. It prints as JSON, and displays as a table in a notebook."""

    def __repr__(self) -> str:
        return self._json_text

    def _repr_html_(self) -> str:
        return _as_html(self.to_dict())


def run(model: FilePath, *inputs: FilePath, **options: object) -> Summary:
    """Classes or boxes for photos, folders or .npy files: `run("a.onnx", "photos").to_dict()["results"]`."""
    return Summary(ask("run", model, *inputs, **options))


def cut(model: FilePath, output: FilePath, **options: object) -> Summary:
    """Writes a head and a tail, split at `outputs` or where `target` says."""
    return Summary(call("cut", model, output=output, **options, format="json"))


def quantize(model: FilePath, calib: FilePath | dict[str, FilePath], output: FilePath, **options: object) -> Summary:
    """Writes an int8 model, calibrated on a folder, and checks it against the float one."""
    return Summary(call("quantize", model, calib=calib, output=output, **options, format="json"))


def evaluate(model: FilePath, data: FilePath, **options: object) -> Summary:
    """`lamina eval`: top-1 or mAP on a folder, or with `against`, agreement with another model."""
    return Summary(ask("eval", model, data=data, **options))
