"""The user's cache, and the compiled code that is kept there."""

import os
import platform
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """The user's cache, or the folder that RETRIEVAL_CACHE names."""
    default = platformdirs.user_cache_dir("spectral-retrieval")
    return Path(os.environ.get("RETRIEVAL_CACHE") or default)


def keep_compiled_code() -> None:
    """Let a later process reuse what this one compiles. Call before JAX is imported."""
    # Machines with other processors may share a home folder.
    folder = cache_folder() / "compiled" / platform.node()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
