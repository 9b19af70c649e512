"""One form for all the spellings of a name. After a change, run tools/build_planets.py again."""

import re

from retrieval.support.names import plain

# The archive shortens Greek letters and constellations, most of them to their first three letters.
_CUT_SHORT = """
    beta gamma delta epsilon iota kappa omicron upsilon omega andromedae arietis aurigae bootis
    centauri cephei ceti chamaeleontis cygni delphini draconis eridani fornacis geminorum herculis
    indi leonis leporis librae lupi lyncis mensae microscopii octantis ophiuchi orionis pegasi
    pictoris scorpii serpentis sextantis tauri telescopii tucanae virginis
"""
_SHORT = {word: word[:3] for word in _CUT_SHORT.split()} | {
    "alpha": "alf", "aquarii": "aqr", "aquilae": "aql", "cancri": "cnc", "canismajoris": "cma",
    "comaeberenices": "com", "coronaeborealis": "crb", "piscium": "psc", "ursaemajoris": "uma",
    "ursaeminoris": "umi", "gliese": "gj", "sstar": "", "π": "pi",
}  # fmt: skip
_LONG = re.compile("|".join(_SHORT))


def spelling_key(name: str) -> str:
    """Without case, padding zeros or separators, but for those that part two numbers.

    Example:
        >>> spelling_key("K2-018 B"), spelling_key("55 Cancri e"), spelling_key("Gl 436b")
        ('k2-18b', '55cnce', 'gj436b')
    """
    key = re.sub(r"[^\w+]|_", " ", plain(name))
    key = re.sub(r"(?<=\d) +(?=\d)", "-", key).replace(" ", "")
    key = re.sub(r"^k2(?=\d)", "k2-", re.sub(r"^gl(?=\d)", "gj", key))
    return _LONG.sub(lambda word: _SHORT[word[0]], re.sub(r"(?<!\d)0+(?=\d)", "", key))
