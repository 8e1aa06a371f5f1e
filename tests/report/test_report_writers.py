import csv
import io
import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest
from report_samples import PERFCHECK, PYVLOVA, SAMPLES, own, rows_of

LOSSLESS = ["json", "trace", "html"]
TIMED = [*LOSSLESS, "text", "csv", "markdown", "perfcheck", "tflite", "tflite-csv", "vlab", "kneron", "pyvlova"]
HOSTILE = ["<script>alert(1)</script>", "=cmd()", 'a "b", c|d', "\033[31mred\nline", "-2+3", "<!--", "@x\\y"]


def written(cli, path, name):
    return cli("show", path, "--format", name, "--wide").stdout


@pytest.mark.parametrize("name", TIMED)
def test_what_is_written_is_read_back(cli, saved, show, name):
    for sample in ("perfcheck", "kneron_text", "tflite_csv", "pyvlova"):
        path = saved(SAMPLES[sample].text)
        before, after = show(path), show(written(cli, path, name))
        if name in LOSSLESS:
            assert after == before
        assert after["total_us"] == before["total_us"]
        unnamed, last_digit_us = "None" if name == "kneron" else "", 1 if name == "tflite" else 0
        for (n, _, us), (expected_name, _, expected_us) in zip(rows_of(after), rows_of(before), strict=True):
            assert (n or "", us) == (expected_name or unnamed, pytest.approx(expected_us, abs=last_digit_us / 2))


def test_zhouyi_is_read_back(cli, saved, show):
    path = saved(SAMPLES["zhouyi"].text)
    assert show(written(cli, path, "zhouyi")) == show(path)


@pytest.mark.parametrize("name", ["csv", "text", "markdown", "pyvlova"])
def test_both_series_are_read_back(cli, saved, show, name):
    assert show(written(cli, saved(PYVLOVA), name))["other_series"][0]["total_us"] == 9


def hostile_report():
    layers = [(name, name, 10, {"unit": "cpu", "reason": name, "kernel": name}) for name in [*HOSTILE, "bad BYTE"]]
    return own(layers, model=HOSTILE[0], device=HOSTILE[3]).encode().replace(b"BYTE", b"\xff\xc0")


@pytest.mark.parametrize("name", [*TIMED, "zhouyi"])
def test_names_stay_text(cli, saved, show, name):
    path = saved(hostile_report())
    text = written(cli, path, name)  # decoding it checks that it is UTF-8
    assert "\033" not in text and "\nline" not in text
    if name in ("html", "markdown", "pyvlova"):
        assert "<script>alert" not in text and not re.search(r"(?<!\\)<!--", text)
    if name in ("csv", "tflite-csv", "kneron"):
        rows = csv.reader(io.StringIO(text), delimiter="\t" if name == "kneron" else ",")
        assert not [cell for row in rows for cell in row if re.match(r"\s*(=[^=]|[-+@].)", cell)]
    if name != "kneron":  # whose cells keep the apostrophe that guards them
        names = [layer["name"] for layer in show(text)["layers"]]
        assert names == [layer["name"] for layer in show(path)["layers"]]


def test_a_models_name_reaches_a_command_only_if_it_is_plain(show):
    layers = [("a", "Conv", 1, {"unit": "npu"}), ("b", "Conv", 9, {"unit": "cpu"})]
    assert "estimate net.onnx " in show(own(layers, model="net.onnx"))["findings"][0]["text"]
    assert "estimate MODEL " in show(own(layers, model="$(reboot).onnx"))["findings"][0]["text"]


def test_text_fits_120_columns_and_shows_no_unknown_as_zero(cli, saved):
    long = {"kernel": "k" * 50, "shape": "1x256x128x128", "macs": 1e9, "bytes_read": 5e6, "spread_us": 1, "unit": "npu"}
    path = saved(own([("n" * 300 + "_end", "Conv+" * 20, 7, long), ("host", "Pow", None, {"unit": "cpu"})]))
    lines = cli("show", path).stdout.splitlines()
    assert max(map(len, lines)) <= 120 and any("_end" in line for line in lines)
    assert "not costed" in next(line for line in lines if " host " in line)
    assert "n" * 300 in cli("show", path, "--wide").stdout


def test_the_extension_picks_the_format(cli, saved, tmp_path):
    path = saved(PERFCHECK)
    for extension, start in {"md": "# ", "csv": "row,", "html": "<!DOCTYPE", "json": "{", "txt": "Myriad"}.items():
        assert not cli("show", path, "-o", tmp_path / f"out.{extension}").stdout
        assert (tmp_path / f"out.{extension}").read_text().startswith(start)
    assert "perfcheck" in cli("show", path, "--format", "xml", status=2).stderr
    cli("show", path, "-o", path, status=2)
    assert path.read_text() == PERFCHECK


def test_the_trace_lays_layers_end_to_end(cli, saved):
    events = json.loads(written(cli, saved(SAMPLES["tflite_text"].text), "trace"))["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [(span["ts"], span["dur"]) for span in spans] == [(0, 1500), (1500, 2000), (3500, 250)]
    assert spans[0]["tid"] != spans[1]["tid"] == spans[2]["tid"]


PROBE = """<script>
const names = () => [...document.querySelectorAll("tbody tr")].map((row) => row.cells[COLUMN].textContent);
const count = (selector) => document.querySelectorAll(selector).length;
const seen = { all: names(), scripts: count("script"), first: document.querySelector("h2").textContent,
  shapes: [".timeline rect.npu", ".timeline rect.cpu", ".roofline circle", ".memory rect"].map(count) };
[...document.querySelectorAll("th")].find((head) => head.textContent === TITLE).click();
seen.sorted = names();
document.querySelector(".finding").click();
seen.blamed = names();
document.querySelector(".finding").click();
const search = document.querySelector("input");
search.value = "SCRIPT";
search.dispatchEvent(new Event("input"));
seen.found = names();
document.body.textContent = "SEEN" + encodeURIComponent(JSON.stringify(seen)) + "SEEN";
</script>"""


@pytest.mark.full
@pytest.mark.parametrize(("verb", "column", "title"), [("show", 1, "Time"), ("compare", 0, "A")])
def test_the_page_in_a_browser(cli, saved, tmp_path, verb, column, title):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    sizes = {"macs": 1e6, "bytes_read": 1e4, "live_bytes": 5e4}
    times = {HOSTILE[0]: 20, "slow": 90, "quick": 5}
    path = saved(own([(n, "Conv", us, {"unit": "cpu" if n == "slow" else "npu", **sizes}) for n, us in times.items()]))
    copies = 2 if verb == "compare" else 1
    page = cli(verb, *[path] * copies, "--format", "html").stdout
    assert not re.search(r"(src|href)=|url\(", page)
    probe = PROBE.replace("COLUMN", str(column)).replace("TITLE", json.dumps(title))
    (tmp_path / "page.html").write_text(page.replace("</body>", probe + "</body>"))
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/browser"]
    dom = subprocess.check_output(["chromium", *flags, "--dump-dom", tmp_path / "page.html"], text=True, timeout=300)
    seen = json.loads(unquote(dom.split("SEEN")[1]))
    assert seen.pop("first").startswith("Findings")
    assert seen == {
        "all": list(times),
        "scripts": 3,
        "shapes": [copies * count for count in (2, 1, 3, 3)],
        "sorted": ["slow", HOSTILE[0], "quick"],
        "blamed": ["slow"],
        "found": [HOSTILE[0]],
    }
