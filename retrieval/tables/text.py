"""From bytes to text, and from text to rows of cells. Arrow's CSV reader does the parsing."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from retrieval.support.errors import InputError
from retrieval.tables.numbers import NUMBER, TEXT
from retrieval.tables.table import MOST_CHANNELS

_ENCODING_SAMPLE_BYTES = 64 * 10**6
# Small blocks stay in the processor's cache, but a wide table needs many rows to repay the time
# that each of its columns takes.
_FEWEST_LINES, _LARGEST_BLOCK = 300, 16 * 10**6
_LINES_TO_JUDGE_BY, _MOST_LINES_IN_A_CELL = 60, 2000
# Avantes pads a name in its exports with zero bytes, which anywhere else mean damage.
_NAME_PADDING = re.compile(rb"(spectrometer name[^\0\n]*)\0+")
_SEPARATORS = "\t;|, "


def read_blocks(file: Path, block_size: int = -1) -> Iterator[bytes]:
    """A text in UTF-8, in blocks of whole rows of at least this many bytes; by default one."""
    not_text = InputError(
        f"{file} is damaged, or is not text or another format that is read. Save it as "
        "'CSV UTF-8' or xlsx, or export it from its instrument's program as text or JCAMP-DX."
    )
    if (encoding := _encoding(file)) is None:
        raise not_text
    with pa.OSFile(str(file)) as raw:
        text = BufferedReader(pa.transcoding_input_stream(raw, encoding, "utf-8"))
        try:
            block = _read_block(text, block_size, _LINES_TO_JUDGE_BY)
            while block:
                if b"\0" in block and b"\0" in (block := _NAME_PADDING.sub(rb"\1", block)):
                    raise not_text
                yield block if block.isascii() else block.decode().replace("\ufeff", "").encode()
                last_line = len(block) - block.rfind(b"\n", 0, -1)
                size = max(block_size, min(_FEWEST_LINES * last_line, _LARGEST_BLOCK))
                block = _read_block(text, size, 0)
        except UnicodeError as error:
            raise not_text from error


def decoded(block: bytes) -> str:
    """With one kind of line ending."""
    return block.decode().replace("\r\n", "\n").replace("\r", "\n")


def read_text(file: Path) -> str:
    return decoded(b"".join(read_blocks(file)))


def _encoding(file: Path) -> str | None:
    with file.open("rb") as raw:
        raw.seek(_ENCODING_SAMPLE_BYTES)
        rest_of_line = raw.readline().rstrip(b"\n")
        raw.seek(0)
        # A table has too few words to judge its language by. These options leave that out, so
        # that the first of the encodings to fit the bytes is chosen.
        match = charset_normalizer.from_bytes(
            raw.read(_ENCODING_SAMPLE_BYTES + len(rest_of_line)),
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            steps=1,
            chunk_size=1,
            threshold=np.inf,
            preemptive_behaviour=False,
        ).best()
    return None if match is None else match.encoding


def _read_block(text: BufferedReader, size: int, lines: int) -> bytes:
    """This many bytes and then whole lines."""
    block = b"".join([text.read(size), *islice(text, lines + 1)])
    # NumPy counts several times as fast as bytes.count.
    quotes = np.count_nonzero(np.frombuffer(block, np.uint8) == ord('"')) if b'"' in block else 0
    parts = [block]
    # A quoted cell may span lines, and a block must not end inside one.
    while quotes % 2 and len(parts) <= _MOST_LINES_IN_A_CELL and (line := text.readline()):
        parts.append(line)
        quotes += line.count(b'"')
    return b"".join(parts)


def find_separator(lines: Sequence[str]) -> str:
    """The one that leaves the most cells that are numbers, which a decimal comma does not."""
    filled = [line for line in lines if line.strip()]
    sample = [line[:20_000] for line in filled[:: max(1, len(filled) // 20)]]

    def count_numbers(separator: str) -> int:
        cells = re.findall(rf' *"[^"\n]*"|[^{separator}\n]+', "\n".join(sample))
        return sum(bool(re.fullmatch(rf'[\s"]*{NUMBER}[\s"]*', cell)) for cell in cells)

    used = [s for s in _SEPARATORS if 2 * sum(s in line for line in sample) >= len(sample)]
    return max(used, key=count_numbers, default=",")


def parse_columns(
    text: bytes,
    separator: str,
    types: Sequence[pa.DataType],
    mark: str = ".",
    on_other_length: Callable[[csv.InvalidRow], str] | None = None,
) -> list[pa.Array]:
    """The text as columns of these types. Raises ``pyarrow.ArrowInvalid`` if it does not fit."""
    if separator == " " and (b"  " in text or b"\n " in text or text.startswith(b" ")):
        text = _unpadded(text.decode(), separator).encode()
    data, names = text or b"\n", list(map(str, range(len(types))))
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, invalid_row_handler=on_other_length
        ),
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)), null_values=[], decimal_point=mark
        ),
    )
    return [
        cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        for cells in table.columns
    ]


def _unpadded(text: str, separator: str) -> str:
    """Spaces in front of a cell would hide its opening quote, or else make empty cells."""
    padding = re.compile(rf"([{separator}\n]) +")
    parts = text.lstrip(" ").split('"')
    parts[::2] = (padding.sub(r"\1", unquoted) for unquoted in parts[::2])
    return '"'.join(parts)


class Rows(NamedTuple):
    """Rows of any lengths: their trimmed cells in one array, and the offsets that bound each."""

    cells: pa.Array
    offsets: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def row(self, index: int | np.integer) -> pa.Array:
        return self.cells[self.offsets[index] : self.offsets[index + 1]]

    def columns(self, positions: Sequence[int], rows: np.ndarray) -> list[pa.Array]:
        """For each position a cell from each of these rows, which is empty where one is short."""
        places = np.add.outer(np.array(positions, int), self.offsets[rows])
        is_beyond = places >= self.offsets[rows + 1]
        cells = self.cells.take(pa.array(places.ravel(), mask=is_beyond.ravel())).fill_null("")
        return [cells.slice(n * len(rows), len(rows)) for n in range(len(positions))]

    def column(self, position: int, rows: np.ndarray) -> pa.Array:
        return self.columns([position], rows)[0]

    def count_true(self, which: pa.Array) -> np.ndarray:
        """How many cells of each row are true in ``which``."""
        return np.diff(np.searchsorted(pc.indices_nonzero(which).to_numpy(), self.offsets))


def split_rows(text: str, separator: str, source: str) -> Rows:
    """Arrow takes rows of one length at a time, and hands back the others for a pass each."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def cells_of(lines: str, length: int) -> pa.Array:
        # This leaves room for labels beside the channels, whose exact number is checked later.
        if length > 2 * MOST_CHANNELS:
            raise InputError(
                f"{source} has a row of {length:,} cells, and the limit is {MOST_CHANNELS:,} "
                "channels."
            )
        try:
            return pa.concat_arrays(
                parse_columns(lines.encode(), separator, [TEXT] * length, ".", set_aside)
            )
        except pa.ArrowInvalid as error:
            raise InputError(f"{source} is not a readable table. Check its quotes.") from error

    if ' "' in text:
        text = _unpadded(text, separator)
    usual = text.rstrip("\n").rpartition("\n")[2].count(separator) + 1
    if usual * text.count("\n") > 4 * len(text):
        usual = 1  # Arrow would pad a great many empty lines to that length.
    parts = {usual: cells_of(text, usual)}
    lengths = np.full(len(parts[usual]) // usual + sum(map(len, others.values())), usual)
    for length, lines in list(others.items()):
        parts[length] = cells_of("".join(line + "\n" for line in lines.values()), length)
        lengths[list(lines)] = length
    # Each part runs column by column. This finds where its cells belong among the rows.
    offsets = np.append(0, lengths.cumsum())
    places = [np.add.outer(np.arange(n), offsets[:-1][lengths == n]).ravel() for n in parts]
    order = np.empty(offsets[-1], int)
    order[np.concatenate(places)] = np.arange(len(order))
    cells = pa.concat_arrays(list(parts.values())).take(order)
    return Rows(pc.utf8_trim_whitespace(cells), offsets)
