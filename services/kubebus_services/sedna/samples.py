"""Counts the samples in a file as people save it, holding one record at a time."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, TextIO

FORMATS = ("txt", "csv")
LONGEST_RECORD = 2**22

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(rf'(?<![^{_DELIMITERS} \n])"(?:[^"]|"")*+"')
_HEADER_ROOM = 2**15
_BLANK = " \t\r\n\f\v\x1a\xa0\ufeff"
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


class Uncountable(Exception):
    """Says where the file is wrong, and never what it contains."""


def count_samples(file: BinaryIO, format: str, wanted: Callable[[], bool] = lambda: True) -> int:
    """Lines that are not blank, or for csv the records below the header."""
    head = file.read(4)
    file.seek(0)
    encoding = next((name for name, marks in _MARKS.items() if head.startswith(marks)), "utf-8-sig")
    # Line breaks, quotes and delimiters are the same bytes in the legacy encodings.
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        start, lines = text.read(_HEADER_ROOM), _Lines(text, wanted)
        text.seek(0)
        return _count_records(lines, start) if format == "csv" else sum(1 for _ in lines.filled())


class _Lines:
    """A file's lines, which stop with an error if a record grows too long."""

    def __init__(self, text: TextIO, wanted: Callable[[], bool]) -> None:
        self.number = 0
        self.record_start = 1
        self.exhausted = False
        self._text, self._wanted = text, wanted
        self._room = LONGEST_RECORD

    def end_record(self) -> None:
        self.record_start, self._room = self.number + 1, LONGEST_RECORD

    def __iter__(self) -> Iterator[str]:
        while line := self._text.readline(self._room + 1):
            self.number += 1
            self._room -= len(line)
            if "\0" in line:
                raise Uncountable(f"line {self.number} is not text; save the file as UTF-8 text")
            if self._room < 0:
                raise Uncountable(
                    f"the sample at line {self.record_start} has more than {LONGEST_RECORD} "
                    "characters; look for a missing line break or closing quote"
                )
            if not self._wanted():
                raise Uncountable("the agent is stopping")
            yield line
        self.exhausted = True

    def filled(self) -> Iterator[str]:
        for line in self:
            if line.strip(_BLANK):
                yield line
            self.end_record()


def _count_records(lines: _Lines, start: str) -> int:
    first_line = _QUOTED.sub("x", start).lstrip(_BLANK).partition("\n")[0]
    delimiter = max(_DELIMITERS, key=first_line.count)
    if hint := re.fullmatch(r'sep=([^"\s]|\t)\s*', first_line):  # Excel's way to name it
        delimiter = hint[1]
        next(lines.filled())
    records = _records(lines, delimiter)
    header, count = next(records, []), 0
    one_column = not any(header[1:])
    for cells in records:
        if one_column and any(cells[1:]):
            raise Uncountable(
                f"line {lines.number} has more cells than the header's one; remove any title or "
                "comment above the header, or quote the cell"
            )
        count += 1
    return count


def _records(lines: _Lines, delimiter: str) -> Iterator[list[str]]:
    """Leaves out those whose cells are all blank, as spreadsheets write an empty row."""
    csv.field_size_limit(LONGEST_RECORD)
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        if lines.exhausted and cells:
            raise Uncountable(
                f"a quote in the sample at line {lines.record_start} is never closed; "
                'close it, or write a quote inside a quoted cell as ""'
            )
        lines.end_record()
        if any(stripped := [cell.strip(_BLANK) for cell in cells]):
            yield stripped
