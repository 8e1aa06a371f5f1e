import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import BUILD, corpus_path
from support.boards import serve

sys.path.insert(0, str(BUILD / "python"))


def pytest_addoption(parser):
    explanation = "which tests marked full to run; a sample is the first case of each parametrised one"
    parser.addoption("--full", choices=["none", "sample", "all"], default="none", help=explanation)


def pytest_collection_modifyitems(config, items):
    level = config.getoption("full")
    if config.getoption("markexpr"):
        return
    kept, dropped, sampled = [], [], set()
    for item in items:
        function, _, case = item.nodeid.partition("[")
        if item.get_closest_marker("exhaustive"):
            dropped.append(item)
        elif level == "all" or not item.get_closest_marker("full"):
            kept.append(item)
        elif level == "sample" and case and function not in sampled:
            sampled.add(function)
            kept.append(item)
        else:
            dropped.append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test meets, or leaves, the user's own tuning."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cli():
    """cli("run", model, photo) gives the finished process, having checked its exit status against `status`.

    `status=None` takes any. Other keywords go to subprocess.run.
    """

    def run(*arguments, status=0, **options):
        options = {"capture_output": True, "text": True, "timeout": 600, **options}
        result = subprocess.run([BUILD / "lamina", *map(str, arguments)], check=False, **options)
        assert status is None or result.returncode == status, f"exit status {result.returncode}: {result.stderr}"
        return result

    return run


@pytest.fixture(scope="session")
def corpus():
    """The folder that holds models/, images/ and reports/. Skips the test without it."""
    return corpus_path()


@pytest.fixture(scope="session")
def boards(tmp_path_factory):
    """Hosts for `profile --host`, behind an sshd of the tests' own."""
    with serve(tmp_path_factory.mktemp("boards")) as served:
        yield served


@pytest.fixture(scope="session")
def opencl():
    """Skips the test without a driver. PoCL compiles slowly, so its cache outlives a run of the tests."""
    if not any(Path("/etc/OpenCL/vendors").glob("*.icd")):
        pytest.skip("no OpenCL driver is installed")
    os.environ.setdefault("POCL_CACHE_DIR", str(BUILD / "pocl-cache"))
