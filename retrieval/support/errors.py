"""The error for input that its user can put right."""


class InputError(ValueError):
    """A file, table or option cannot be used. The message says why, and what to change."""


class NoSpectraError(InputError):
    """A file is sound, but holds something other than spectra."""
