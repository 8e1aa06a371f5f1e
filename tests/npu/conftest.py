import json

import pytest


@pytest.fixture
def saved(tmp_path):
    """saved("a.onnx", content) gives the file's path. A dictionary is written as JSON."""

    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def estimate(cli):
    return lambda model, target: json.loads(cli("estimate", model, "--target", target, "--format", "json").stdout)
