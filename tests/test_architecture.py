import ast
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import pytest

ROOT = Path(__file__).parents[1]
SOURCE = sorted([*(ROOT / "fdiv").rglob("*.py"), *(ROOT / "retrieval").rglob("*.py")])
# Each part imports only from lower rows, and from itself.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["report"],
    ["transit", "libs", "studies"],
    ["comparison"],
    ["calibration", "sampling"],
    ["regressors"],
    ["instruments"],
    ["preprocessing"],
    ["tables"],
    ["axes"],
    ["support"],
    ["fdiv"],
]
TRANSIT_LAYERS = [
    ["surveys"],
    ["retrieving"],
    ["simulation"],
    ["observations"],
    ["forward"],
    ["opacities"],
    ["bins", "gases", "known_planets"],
]


def upward(pairs, layers):
    """The pairs of parts in which the first imports one that is not below it."""
    row = {part: number for number, parts in enumerate(layers) for part in parts}
    return sorted({(a, b) for a, b in pairs if a != b and row[a] >= row[b]})


def imported(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports():
    for file in SOURCE:
        module = file.relative_to(ROOT).with_suffix("").parts
        for other in imported(file):
            if other.split(".")[0] in ("fdiv", "retrieval"):
                yield module, other.split(".")


def test_imports_run_one_way():
    pairs = [tuple(m[1] if m[0] == "retrieval" else "fdiv" for m in pair) for pair in imports()]
    assert len(pairs) > 500
    assert upward(pairs, LAYERS) == []


def test_imports_run_one_way_within_transit():
    inside = [(a[2:], b[2:]) for a, b in imports() if "transit" in a and "transit" in b]
    pairs = [(a[0], b[0]) for a, b in inside if b]
    assert len(pairs) > 50
    assert upward(pairs, TRANSIT_LAYERS) == []


def test_the_sampler_needs_no_other_part_but_the_lowest():
    needed = {b[1] if b[0] == "retrieval" else "fdiv" for a, b in imports() if a[1] == "sampling"}
    assert needed <= {"sampling", "support", "fdiv"}


def test_an_import_against_the_order_would_be_noticed():
    wrong = [("libs", "transit"), ("tables", "cli")]
    assert upward([*wrong, ("cli", "tables")], LAYERS) == wrong


@pytest.mark.parametrize(
    ("code", "needless"),
    [
        ("import fdiv.divergence; assert callable(fdiv.divergence)", "flax sklearn"),
        ("from retrieval.transit import read_observation, simulate", "flax sklearn blackjax"),
        ("from retrieval import load", "matplotlib xgboost sklearn.ensemble scipy.signal"),
    ],
)
def test_a_name_loads_only_the_libraries_that_it_needs(code, needless):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert set(needless.split()) & set(loaded) == set()


def test_a_product_without_full_precision_would_be_noticed(loose_products):
    # No other test has this shape, whose trace JAX would have kept.
    as_source = {"__name__": "fdiv.made_up", "jnp": jnp, "x": jnp.ones((3, 41, 41))}
    exec("jnp.matmul(x, x, precision='highest')", as_source)
    assert not loose_products
    exec("x @ x", as_source)
    assert loose_products.pop() == "<string>:1"
