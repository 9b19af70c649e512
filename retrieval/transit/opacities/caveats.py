"""What a user should know about the tables that a result rests on."""

from retrieval.support.reasons import Code


class Caveat(Code):
    HELD_BELOW_TEMPERATURE = "Held at the last value below {limit:g} K: {gases}."
    HELD_ABOVE_TEMPERATURE = "Held at the last value above {limit:g} K: {gases}."
    HELD_BELOW_PRESSURE = "Held at the last value below {limit:g} bar: {gases}."
    HELD_ABOVE_PRESSURE = "Held at the last value above {limit:g} bar: {gases}."
    STRONG_BANDS_ONLY = "From band models, which absorb too little between strong bands: {gases}."
    SEVERAL_TABLES = "The folder has {count} tables of {gas}, of which {used} is used."
    ONLY_VARIANTS = "The folder's {variants} is not {gas}, which comes from the package."
    UNREADABLE_FILES = "Skipped, since they are damaged or name no gas: {files}."
