"""Delimited text: where its header is, and chosen columns of its rows."""

import csv
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from jaxgene import limits
from jaxgene.errors import InputError
from jaxgene.io.blocks import Block, in_threads, line_blocks, split_block
from jaxgene.io.cells import key, unquote
from jaxgene.io.files import check_length, encoding_of, open_bytes, reading

_SEPARATORS = "\t;,|"
_BLOCK_BYTES = 1 << 21
_LEAST_THREADED_BYTES = 1 << 22
_HEAD_BYTES, _MOST_HEAD_BYTES, _HEAD_LINES = 1 << 15, 1 << 24, 40


def separator_of(line: str) -> str:
    """The separator of one line of a table; a tab if it has none."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    marks = re.sub(f"[^{_SEPARATORS}]+", "x", re.sub(r'"[^"\t]*"', "x", line[:10_000]))
    return sniffer.sniff(marks + "\n", _SEPARATORS).delimiter if marks.strip("x") else "\t"


def split(line: str, separator: str, quoted: bool = True) -> list[str]:
    """The cells of one line."""
    if quoted and '"' in line and len(line) < csv.field_size_limit():
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [unquote(cell) for cell in line.split(separator)]


def is_comment(line: str) -> bool:
    return line.lstrip('\ufeff" ').startswith("#")


def quotes_hold_separators(lines: list[str]) -> bool:
    """Whether tab-separated lines need their quotes. In most, a stray mark must not swallow rows."""
    if not any('"' in line for line in lines):
        return False
    try:
        rows = csv.reader((line + "\n" for line in lines), delimiter="\t", strict=True)
        return any("\t" in cell or "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


class Delimited:
    """The start of a delimited file, from which the rest can be read.

    The header is the line with the most `known` column names. With none, it is the first line
    that is about as wide as the rest, which passes over comments and titles.
    """

    def __init__(self, source: Path | bytes, label: str, known: Collection[str]) -> None:
        self.source, self.label = source, label
        self.encoding, self.lines = self._head()
        self.start, self.n_known = self._find_header(known)
        self.separator = separator_of(self.lines[self.start])
        self.quoted = self.separator != "\t" or quotes_hold_separators(self.lines[self.start :])
        self.header = split(self.lines[self.start], self.separator, self.quoted)
        self.body = [
            split(line, self.separator, self.quoted)
            for line in self.lines[self.start + 1 :][:_HEAD_LINES]
            if line.strip(_SEPARATORS + " ") and not is_comment(line)
        ]
        one_longer = all(len(row) == len(self.header) + 1 for row in self.body)
        named_rows = key(self.header[0]) not in known or all(row[0].isdigit() for row in self.body)
        if one_longer and named_rows and any(row[-1] for row in self.body):
            self.header.insert(0, "")  # R writes no name over its row names.

    def _head(self) -> tuple[str, list[str]]:
        size = _HEAD_BYTES
        while True:
            with reading(self.label), open_bytes(self.source) as stream:
                content = stream.read(size)
            is_all = len(content) < size
            # A cut may fall inside a letter of several bytes.
            encoding = encoding_of(content if is_all else content.rstrip(bytes(range(128, 256))), self.label)
            text = content.decode(encoding, "replace").lstrip("\ufeff")
            lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")[: None if is_all else -1]
            n_filled = sum(bool(line.strip(_SEPARATORS + " ")) and not is_comment(line) for line in lines)
            if is_all or n_filled >= _HEAD_LINES or size >= _MOST_HEAD_BYTES:
                break
            size *= 4
        if not n_filled:
            raise InputError(f"{self.label} {'is empty' if is_all else 'does not start like a table'}.")
        return encoding, lines

    def _find_header(self, known: Collection[str]) -> tuple[int, int]:
        widths: dict[int, int] = {}
        best, most = 0, 0.0
        for number, line in enumerate(self.lines):
            cells = [cell for cell in re.split(f"[{_SEPARATORS}]", line) if cell.strip('" ')]
            n_known = len({key(cell) for cell in cells[:300]}.intersection(known))
            if is_comment(line):
                # Some programs write a # before the header itself.
                score = n_known - 0.5 if n_known > 1 or len(cells) <= 2 else 0
            else:
                score = n_known
                if cells:
                    widths[number] = len(cells)
            if score > most:
                best, most = number, score
            if (n_known > 3 and score == n_known) or len(widths) >= _HEAD_LINES:
                break
        if not widths:
            raise InputError(f"{self.label} is empty.")
        # A known name among data, such as a sample called "sample", does not make a header.
        usual = float(np.median(list(widths.values())))
        first_wide = next(number for number, width in widths.items() if width > usual / 2)
        if most > 1 or (most > 0 and sum(first_wide <= number < best for number in widths) < 3):
            return best, int(np.ceil(most))
        return first_wide, 0

    def read(
        self, columns: Sequence[int], n_required: int, has_header: bool
    ) -> tuple[list[pa.ChunkedArray], int]:
        """Raw cells, a row for each line, and the first row's line number.

        A row may end early, as editors trim blank cells, so long as it has `n_required` cells.
        """
        skipped, widths = self.start + has_header, range(n_required, len(self.header) + 1)
        size = _BLOCK_BYTES * min(1 + len(columns) // 20, 32)
        work = partial(
            split_block, separator=self.separator, quoted=self.quoted, columns=columns, widths=widths
        )
        is_small = isinstance(self.source, bytes) or self.source.stat().st_size < _LEAST_THREADED_BYTES
        in_order = map if is_small else in_threads
        blocks: list[Block] = []
        n_lines, is_counted = skipped, False
        with reading(self.label), open_bytes(self.source) as stream:
            try:
                for block in in_order(work, line_blocks(stream, size, self.encoding, skipped, self.quoted)):
                    if block.misfits.any():
                        line = int(np.argmax(block.misfits))
                        raise self._misfit(n_lines + line + 1, block.n_cells[line])
                    blocks.append(block)
                    n_lines += len(block.n_cells)
                    if not is_counted and n_lines > limits.ROWS.most // 20:
                        check_length(self.source, self.label)
                        is_counted = True
            except csv.Error as error:
                raise InputError(
                    f"{self.label} has a stray quotation mark after line {n_lines} ({error}). Remove it."
                ) from error
        if blocks and any(cells[-1].as_py().strip() for cells in blocks[-1].columns):
            self._check_last_line(np.concatenate([block.n_cells for block in blocks]), n_lines)
        cells = [
            pa.chunked_array([block.columns[i] for block in blocks], pa.binary()) for i in range(len(columns))
        ]
        return cells, skipped + 1

    def _check_last_line(self, n_cells: np.ndarray, number: int) -> None:
        """Refuse a last line that alone lacks cells which the other rows always fill."""
        width, whole = len(self.header), [row for row in self.body if len(row) >= len(self.header)]
        is_alone = 1 < n_cells[-1] < width and np.sum((n_cells > 1) & (n_cells < width)) == 1
        if is_alone and whole and any(all(row[i] for row in whole) for i in range(n_cells[-1], width)):
            raise self._misfit(number, n_cells[-1])

    def _misfit(self, number: int, n_cells: int) -> InputError:
        cure = f"Put quotes round cells that hold {self.separator!r}."
        if n_cells < len(self.header):
            cure = "Is the file cut short? If not, complete the line or remove it."
        return InputError(
            f"{self.label}, line {number}: {n_cells} cells for {len(self.header)} columns. {cure}"
        )
