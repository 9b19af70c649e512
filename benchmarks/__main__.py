"""Print a Markdown table of timings. Arguments keep only the cases whose names contain one."""

import os
import platform
import sys
from importlib.metadata import version
from importlib.util import find_spec

from benchmarks.cases import cases
from benchmarks.measuring import measure


def main(wanted: list[str]) -> None:
    if find_spec("torch") is None:
        sys.exit('The benchmarks need their peers: pip install ".[bench]"')
    # The peers run on the CPU, so a ratio against an accelerator would mislead.
    os.environ["JAX_PLATFORMS"] = "cpu"
    libraries = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch", "scikit-learn"))
    print(f"{platform.machine()} CPU, {os.cpu_count()} cores; {libraries}\n")
    print("| Case | Ours, ms | Peer, ms | Ratio | Our compilation, s | Our peak, MB | Peer's, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for case in cases():
        if wanted and not any(part in case.name for part in wanted):
            continue
        ours, peer = measure(case)
        print(
            f"| {case.name} | {ours.seconds * 1e3:.4g} | {peer.seconds * 1e3:.4g} "
            f"| {peer.seconds / ours.seconds:.1f}x | {ours.warm_up:.1f} "
            f"| {ours.peak_bytes / 1e6:.0f} | {peer.peak_bytes / 1e6:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
