"""One exception type per status of the C library. Each carries the library's message."""


class Error(RuntimeError):
    """Any failure of Lamina."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class ModelError(Error, ValueError):
    """A damaged or inconsistent file, or data that a model cannot take."""


class UnsupportedError(Error):
    """Valid, but not something Lamina runs."""


class ArgumentError(Error, ValueError):
    """The caller's mistake."""


class LimitError(Error):
    """Past a documented limit."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


# In the order of lamina_status.
BY_STATUS = (Error, FileError, ModelError, UnsupportedError, ArgumentError, LimitError, OutOfMemoryError, Error)
