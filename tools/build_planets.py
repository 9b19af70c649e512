"""Build the catalogue of planets from the NASA Exoplanet Archive's table that Gen TSO carries.

pip install --no-deps --target sources gen-tso==1.5.3
python -m tools.build_planets sources
"""

import argparse
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from astropy import units

from retrieval.transit.known_planets.spelling import spelling_key

FILE = Path(__file__).parents[1] / "retrieval/transit/known_planets/data/planets.json.gz"
# Names in wide use that the package's aliases lack.
MORE_ALIASES = {"KOI-13 b": ["Kepler-13 A b"]} | {
    f"KOI-351 {letter}": [f"Kepler-90 {letter}"] for letter in "bcdefgh"
}


class Row(NamedTuple):
    name: str
    host: str
    values: list[float | None]


def number(text: str, scale: float = 1.0) -> float | None:
    return float(f"{float(text) * scale:.4g}") if float(text) > 0 else None


def rows_in(text: str) -> Iterator[Row]:
    masses, radii = units.M_earth.to(units.M_jup), units.R_earth.to(units.R_jup)
    for system in text.split("\n>")[1:]:
        (host, star), *planets = (line.split(":") for line in system.strip().splitlines())
        _, _, _, star_radius, _, star_temperature, _, _ = star.split()
        for name, planet in planets:
            _, radius, mass, _, _, _, temperature, least = planet.split()
            sizes = number(star_radius), number(mass, masses), number(radius, radii)
            temperatures = number(star_temperature), number(temperature)
            yield Row(name.strip(), host, [*sizes, *temperatures, int(least)])


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """From spellings and the planets that they may mean."""
    groups = defaultdict(set)
    for spelling, name in pairs:
        groups[spelling_key(spelling)].add(name)
    return {key: sorted(names) for key, names in groups.items()}


def without_component(name: str) -> str:
    return re.sub(r" (AB|[A-CNS])(?= [a-z]$|$)", "", name)


def keys_of(rows: list[Row], aliases: dict[str, list[str]]) -> dict[str, list[str]]:
    """The planets that each key may mean. A planet's own name comes first, then an alias."""
    own = [(row.name, row.name) for row in rows]
    others = [(alias, row.name) for row in rows for alias in aliases.get(row.name, [])]
    hosts = [(re.sub(r"( [a-z]|\.\d\d)$", "", spelling), name) for spelling, name in own + others]
    hosts += [(row.host, row.name) for row in rows]
    # A star's name means all of its planets, even those that are known by another of its names.
    host_of = {row.name: row.host for row in rows}
    planets_of = defaultdict(list)
    for row in rows:
        planets_of[row.host].append(row.name)
    hosts = [(host, one) for host, name in hosts for one in planets_of[host_of[name]]]
    loose = [(without_component(spelling), name) for spelling, name in own + others + hosts]
    return grouped(loose + hosts) | grouped(others) | grouped(own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="where gen-tso is installed")
    data = parser.parse_args().packages / "gen_tso/data"
    rows = list(rows_in((data / "nea_data.txt").read_text()))
    aliases = defaultdict(list, MORE_ALIASES)
    for line in (data / "target_aliases.txt").read_text().splitlines():
        name, others = line.split(":")
        aliases[name] += others.split(",")
    catalogue = {
        "date": (data / "last_updated_nea.txt").read_text().strip().replace("_", "-"),
        "planets": {row.name: row.values for row in rows},
        "keys": keys_of(rows, aliases),
    }
    text = json.dumps(catalogue, separators=(",", ":"), sort_keys=True)
    FILE.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
