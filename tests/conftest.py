import subprocess
import sys

import pytest

from support import BUILD, corpus_path

sys.path.insert(0, str(BUILD / "python"))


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
