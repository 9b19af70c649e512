"""Naming the devices that work runs on, sharing them out, and explaining their failures."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from retrieval.support.errors import InputError

_COMPILED = "/jax/core/compile/backend_compile_duration"
_listeners: list[Callable[[str], None]] = []
_listening = threading.Lock()


def device_names() -> list[str]:
    """One for each device that this thread computes on."""
    from fdiv.devices import usable_devices

    return ["CPU" if one.platform == "cpu" else one.device_kind for one in usable_devices()]


def announce(names: Iterable[str]) -> None:
    """Tell :func:`watching` of the devices in use, unless it has been told already."""
    kinds = [name if count == 1 else f"{count} x {name}" for name, count in Counter(names).items()]
    with _listening:
        while _listeners:
            _listeners.pop()(f"Device: {', '.join(kinds)}")


@contextmanager
def watching(say: Callable[[str], None]) -> Iterator[None]:
    """Say which device the work uses, and turn its running out of memory into a MemoryError.

    The device is named when JAX first compiles, so that work in NumPy alone, such as PLS, neither
    starts an accelerator nor claims to use it.
    """
    import jax

    def on_event(event: str, *_: Any, **__: Any) -> None:
        if event == _COMPILED and _listeners:
            announce(device_names())

    if platforms := jax.config.values["jax_platforms"]:
        try:
            jax.devices()
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"JAX_PLATFORMS asks for '{platforms}', which JAX cannot start here. Unset it, or "
                f"install the cuda or tpu extra and the device's driver. {error}"
            ) from error
    _listeners.append(say)
    jax.monitoring.register_event_duration_secs_listener(on_event)
    try:
        with memory_errors():
            yield
        announce(["CPU"])
    finally:
        jax.monitoring.unregister_event_duration_listener(on_event)
        _listeners.clear()


@contextmanager
def memory_errors() -> Iterator[None]:
    """Raise a MemoryError that says what to do, where XLA runs out of a device's memory."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        # XLA's errors have no types of their own, and carry their status only in the text.
        signs = ("RESOURCE_EXHAUSTED", "Out of memory", "OUT_OF_MEMORY", "ALLOC_FAILED")
        if isinstance(error, InputError) or not any(sign in str(error) for sign in signs):
            raise
        name = device_names()[0]
        advice = "Stop other programs that use it, ask for less at once, or set JAX_PLATFORMS=cpu."
        advice = "Ask for less at once." if name == "CPU" else advice
        raise MemoryError(f"The {name} ran out of memory. {advice}") from error


def allocate_on_demand() -> None:
    """Let processes share a GPU, of which JAX would take 75% at once. Call before JAX starts."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def one_device(rank: int) -> AbstractContextManager[Any]:
    """Confine this thread to one of the machine's devices. Ranks are dealt out in turn."""
    import jax

    allocate_on_demand()
    devices = jax.local_devices()
    return jax.default_device(devices[rank % len(devices)])
