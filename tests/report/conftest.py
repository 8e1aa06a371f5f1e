import itertools
import json

import numpy as np
import pytest
from onnx import helper

from support import make_model


@pytest.fixture
def saved(tmp_path):
    """saved(text or bytes) gives a new file that holds it. A path stays as it is."""
    numbers = itertools.count()

    def save(content):
        if not isinstance(content, str | bytes):
            return content
        path = tmp_path / f"report{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def show(cli, saved):
    return lambda content, *flags: json.loads(cli("show", saved(content), "--format", "json", *flags).stdout)


@pytest.fixture
def compare(cli, saved):
    return lambda *contents: json.loads(cli("compare", *map(saved, contents), "--format", "json").stdout)


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """Two convolutions, of 221,184 and 131,072 MACs and 352 parameters, whose tensors are not named after nodes."""
    random = np.random.default_rng(1)
    nodes = [
        helper.make_node("Conv", ["x", "w1", "b1"], ["t1"], "stem/Conv", pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["t1"], ["t2"], "stem/Relu"),
        helper.make_node("Conv", ["t2", "w2"], ["t3"], "head/Conv"),
        helper.make_node("GlobalAveragePool", ["t3"], ["y"], "pool"),
    ]
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (16, 8, 1, 1)}
    constants = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    path = tmp_path_factory.mktemp("model") / "small.onnx"
    model = make_model(nodes, {"x": (np.float32, ["n", 3, 32, 32])}, ["y"], constants)
    path.write_bytes(model.SerializeToString())
    return path
