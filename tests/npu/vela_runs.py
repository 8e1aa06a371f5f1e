"""Arm's Vela, run once per model and accelerator. LAMINA_VELA_CACHE names a folder that keeps the results."""

import csv
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from support.tflite_builder import unpack

ACCELERATORS = {"ethos-u55": "ethos-u55-256", "ethos-u65": "ethos-u65-256"}
VELA = os.environ.get("LAMINA_VELA") or shutil.which("vela", path=Path(sys.executable).parent) or shutil.which("vela")


@dataclass
class Compiled:
    report: Path  # the per-layer file and the summary as one
    cycles: float
    on_cpu: set  # the first output of each operator that Vela left to the CPU
    seconds: float  # of CPU time


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def left_to_cpu(path):
    model = unpack(path.read_bytes())
    graph = model.subgraphs[0]
    kept = [op for op in graph.operators if model.operatorCodes[op.opcodeIndex].customCode != b"ethos-u"]
    return [graph.tensors[op.outputs[0]].name.decode() for op in kept]


def compile_model(model, target, folder):
    digest = hashlib.sha256(model.read_bytes()).hexdigest()[:16]
    folder = Path(os.environ.get("LAMINA_VELA_CACHE", folder)) / f"{target}-{digest}"
    facts, report = folder / "facts.json", folder / "vela.csv"
    if not facts.exists():
        start = children_seconds()
        command = [VELA, model, "--accelerator-config", ACCELERATORS[target], "--verbose-performance"]
        subprocess.run([*command, "--output-dir", folder], check=True, capture_output=True)
        seconds = children_seconds() - start
        layers, summary = (next(folder.glob(pattern)).read_text() for pattern in ["*per-layer.csv", "*_summary_*.csv"])
        report.write_text(layers + summary)
        cycles = float(next(csv.DictReader(summary.splitlines()))["cycles_total"])
        facts.write_text(json.dumps([cycles, left_to_cpu(next(folder.glob("*_vela.tflite"))), seconds]))
    cycles, on_cpu, seconds = json.loads(facts.read_text())
    return Compiled(report, cycles, set(on_cpu), seconds)
