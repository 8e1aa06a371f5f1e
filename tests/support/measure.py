"""The error measure."""

import numpy as np

FLOAT_TOLERANCE = 2e-4
FLOAT16_TOLERANCE = 2e-3


def relative_error(actual, expected):
    """Relative L2 error, with the reference's RMS taken as at least 1e-3. Infinities and NaNs must match exactly."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not finite.all():
        if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            return float("inf")
        actual, expected = actual[finite], expected[finite]
    if expected.size == 0:
        return 0.0
    return float(np.sqrt(np.mean((actual - expected) ** 2)) / max(np.sqrt(np.mean(expected**2)), 1e-3))


def assert_close(actual, expected, tolerance=None):
    """Checks an array, or each of a list, for type, shape and error. By default integers must be equal."""
    if isinstance(expected, list | tuple):
        for one, reference in zip(actual, expected, strict=True):
            assert_close(one, reference, tolerance)
        return
    assert actual.dtype == expected.dtype, f"type {actual.dtype}, expected {expected.dtype}"
    if tolerance is None and expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    if tolerance is None:
        tolerance = FLOAT16_TOLERANCE if expected.dtype == np.float16 else FLOAT_TOLERANCE
    error = relative_error(actual, expected)
    assert error <= tolerance, f"relative error {error:.3g} is over {tolerance:.3g}"
