"""Print Markdown tables of timings beside peers. All of them take several hours."""

import os
import platform
import sys
import tempfile
from argparse import Namespace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec

from benchmarks import commands, estimators, posterior, regression, study, support_vectors, transit
from benchmarks.measuring import Case, command_line, measure, print_table

_HEADS = (
    "Case | Ours, ms | Peer, ms | Ratio | torch.compile, ms | Ratio | Our compilation, s "
    "| Our peak, MB | Peer's, MB"
)
_QUICK = ["regulariser, b = 16, in a loop", "model pls, 200 rows", "command --help"]
_DISTRIBUTIONS = {"nautilus": "nautilus-sampler"}
# These peers take minutes, so each side runs once, and their answers are compared as well.
_COMPARISONS = {
    "whole study": (study.comparison, "torch"),
    "large svm": (support_vectors.comparison, "sklearn"),
    **{
        f"posterior {spectrum}, {peer.__name__}": (
            partial(posterior.comparison, spectrum, peer),
            peer.__name__,
        )
        for peer in (posterior.nautilus, posterior.dynesty)
        for spectrum in posterior.SPECTRA
    },
}


def _row(case: Case) -> str:
    ours, *peers = measure(case)
    beside = [f"{peer.seconds * 1e3:.4g} | {peer.seconds / ours.seconds:.1f}x" for peer in peers]
    return (
        f"{case.name} | {ours.seconds * 1e3:.4g} | {' | '.join([*beside, '|', '|'][:2])} "
        f"| {ours.warm_up:.1f} | {ours.peak_bytes / 1e6:.0f} "
        f"| {f'{peers[0].peak_bytes / 1e6:.0f}' if peers else ''}"
    )


def main(arguments: Namespace) -> None:
    wanted = arguments.names or (_QUICK if arguments.quick else [""])

    def is_wanted(name: str) -> bool:
        return any(part in name for part in wanted)

    # Both sides run on one device, since a ratio across two would mislead.
    os.environ["JAX_PLATFORMS"] = device = "cuda" if arguments.gpu else "cpu"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    by_peer = {"torch": regression.pytorch_cases(device)}
    comparisons = {}
    if not arguments.gpu:
        by_peer |= {"sklearn": regression.pls_cases(), "taurex": transit.cases()}
        comparisons = {name: pair for name, pair in _COMPARISONS.items() if is_wanted(name)}
    cases = [(peer, case) for peer, own in by_peer.items() for case in own if is_wanted(case.name)]
    peers = {peer for peer, _ in cases} | {peer for _, peer in comparisons.values()}
    if missing := sorted(peer for peer in peers if not find_spec(peer)):
        sys.exit(f'These cases need {", ".join(missing)}. pip install ".[bench]" has every peer.')
    named = "jax", "scikit-learn", *sorted(peers - {"sklearn"})
    libraries = ", ".join(f"{name} {version(_DISTRIBUTIONS.get(name, name))}" for name in named)
    print(f"{device} on {platform.machine()} with {os.cpu_count()} cores; {libraries}")

    brief = {"rounds": 1, "compiled_peer": None} if arguments.quick else {}
    print_table(_HEADS, (_row(case._replace(**brief)) for _, case in cases))
    if "taurex" in peers:
        print(f"\n{transit.agreement()}")
    if not arguments.gpu:
        print_table(estimators.HEADS, estimators.rows(is_wanted))
        print_table(commands.HEADS, commands.rows(is_wanted))
    for comparison, _ in comparisons.values():
        print(f"\n{comparison()}", flush=True)


if __name__ == "__main__":
    parser = command_line(__doc__, "one round, no torch.compile, and by default three small cases")
    parser.add_argument("--gpu", action="store_true", help="only the PyTorch cases, both on a GPU")
    parsed = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RETRIEVAL_CACHE"] = scratch
        main(parsed)
