import pytest


def exhaustive(values):
    """Cases that only `-m exhaustive` runs."""
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]
