"""Where the build and the optional corpus of public models, photos and reports lie."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LAMINA_BUILD") or ROOT / "build").resolve()
CORPUS = Path(os.environ["LAMINA_CORPUS"]).resolve() if os.environ.get("LAMINA_CORPUS") else None


def corpus_path(*parts):
    """A path in the corpus. Skips the test without one."""
    if CORPUS is None:
        pytest.skip("LAMINA_CORPUS is not set")
    return CORPUS.joinpath(*parts)
