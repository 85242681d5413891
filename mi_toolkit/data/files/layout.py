"""How a text file is laid out: its encoding, its separator and where its table begins."""

import codecs
import csv
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from mi_toolkit.data.files.cells import usual_decimal
from mi_toolkit.data.files.header import find_header
from mi_toolkit.errors import InputError

_BLOCK = 1 << 16
_SAMPLE_LINES = 100
_LONGEST_LINE = 1 << 20
_OTHER_SEPARATORS = ";\t|"


@dataclass(frozen=True)
class Layout:
    """`lines_above` counts the lines before the first row of data, the header included."""

    encoding: str
    separator: str
    decimal: str | None
    lines_above: int
    names: list[str]


def find_layout(path: Path, encoding: str | None) -> Layout:
    """Look at a file's beginning. chardet names the encoding and CleverCSV the separator."""
    if encoding is None:
        encoding = _encoding(_telling_bytes(path))
    lines = []
    if encoding is not None:
        encoding = codecs.lookup(encoding).name
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text:
            lines = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _SAMPLE_LINES))
    sample = "".join(lines)
    if encoding is None or "\0" in sample:
        raise InputError(
            "It is a binary file, not text. Give it the extension of its real format, or export it as CSV."
        )
    separator = _separator(sample)
    reader = csv.reader(lines, delimiter=separator)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    at, names = find_header(rows)
    return Layout(encoding, separator, usual_decimal(chain(*rows[at + 1 :]), separator), ends[at], names)


def _encoding(telling: bytes) -> str | None:
    if not telling:
        return "utf-8"
    import chardet

    return chardet.detect(telling, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]


def _separator(sample: str) -> str:
    # Importing CleverCSV takes longer than most fits, so it is asked only if there is a choice.
    if not sample.strip() or not any(other in sample for other in _OTHER_SEPARATORS):
        return ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters="," + _OTHER_SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _telling_bytes(path: Path) -> bytes:
    """The first lines that are not plain ASCII: in a file sorted by country, the first accent can come late."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            if not block.isascii() or b"\0" in block:
                return block
    return b""
