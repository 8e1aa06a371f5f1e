"""Random graphs: the fast path against the plain reference, and that against ONNX Runtime.

LAMINA_RANDOM_GRAPHS sets how many are tried, and LAMINA_RANDOM_SEED the first seed. Odd seeds are int8.
"""

import os
import random

import numpy as np
import pytest
from graph_maker import RandomGraph
from mixed_maker import MixedGraph

from support import assert_close, isa_caps, run_lamina, run_ort
from support.integer_form import integer_form

FIRST = int(os.environ.get("LAMINA_RANDOM_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("LAMINA_RANDOM_GRAPHS", "600")))
ROUND = 100


def settings(seed):
    """The default, and two that differ from it."""
    pick = random.Random(seed).choice
    choices = {"isa": isa_caps(), "fuse": ("all", "all", "ops", "none"), "threads": (1, 2, 3)}
    choices["precision"] = ("default", "strict")
    return [{}, *({option: pick(values) for option, values in choices.items()} for _ in range(2))]


def check_layers_against_ort(graph, model):
    """Each layer, given ONNX Runtime's inputs, is within a step of it. If none differs, nor may the whole graph."""
    names = graph.outputs | graph.stored
    expected = dict(zip(names, run_ort(graph.exposed_model(), graph.feed), strict=True))
    feed = graph.feed | {f"given_{name}": expected[name] for name in graph.stored}
    layered = graph.layered_model().SerializeToString()
    for isa in ("reference", None):
        layers = zip(graph.stored, run_lamina(layered, feed, isa=isa), strict=True)
        steps = {name: int(np.abs(y.astype(int) - expected[name]).max()) for name, y in layers}
        assert max(steps.values()) <= 1, f"with isa {isa}, steps from ONNX Runtime: {steps}"
        if not any(steps.values()):
            assert_close(run_lamina(model, graph.feed, isa=isa), [expected[name] for name in graph.outputs], 0)


def check_network(seed):
    graph = RandomGraph(seed)
    model = graph.model()
    runs = [(model, options) for options in settings(seed)]
    if not graph.quantised:
        expected = run_lamina(model, graph.feed, isa="reference")
        assert_close(expected, run_ort(model, graph.feed))
    else:
        check_layers_against_ort(graph, model)
        # The references run QDQ as written, in float, so it is on the integer form that they give every bit.
        exact = integer_form(model)
        expected = run_lamina(exact, graph.feed, isa="reference") if exact else run_lamina(model, graph.feed)
        runs += [(exact, {})] if exact else []
    for form, options in runs:
        try:
            assert_close(run_lamina(form, graph.feed, **options), expected, 0 if graph.quantised else None)
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(f"with {options if form is model else 'QLinear operators'}: {error}") from error


def check_mixed(seed):
    graph = MixedGraph(seed)
    model = graph.model()
    for options in [{"isa": "reference"}, *settings(seed)]:
        try:
            assert_close(run_lamina(model, graph.feed, **options), list(graph.outputs.values()))
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(f"with {options}: {error}") from error


@pytest.mark.parametrize("first", SEEDS[::ROUND])
@pytest.mark.parametrize("check", [check_network, check_mixed])
def test_random_graphs(check, first):
    faults = []
    for seed in range(first, min(first + ROUND, SEEDS.stop)):
        try:
            check(seed)
        except Exception as error:
            faults.append(f"seed {seed}: {error}")
    assert not faults, "\n".join(faults)
