"""The devices that this thread computes on, and how much work suits them."""

import jax
from jax import Device

# Leaves room for XLA's temporaries, and for other programs on the same device.
_SHARE_OF_MEMORY = 1 / 8
_ASSUMED_BYTES = 2**33


def usable_devices() -> list[Device]:
    """All of this machine's, or the one that ``jax.default_device`` has chosen."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def on_cpu() -> bool:
    return usable_devices()[0].platform == "cpu"


def rows_per_call(bytes_each: float, *, cpu: int, most: int) -> int:
    """How many rows, planets or networks to give one device at a time.

    Args:
        bytes_each: the device memory that one of them needs.
        cpu: the answer for a CPU, which is fastest on what fits in its cache.
        most: the limit for an accelerator, which otherwise gets the largest power of two that fits
            in an eighth of its memory.
    """
    if on_cpu():
        return cpu
    memory = (usable_devices()[0].memory_stats() or {}).get("bytes_limit", _ASSUMED_BYTES)
    fitting = max(1, int(_SHARE_OF_MEMORY * memory / bytes_each))
    return min(most, 1 << (fitting.bit_length() - 1))
