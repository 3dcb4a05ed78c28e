"""The one reader of tables that people write, type or save from a spreadsheet.

The header is the line that names the most wanted columns, which also settles the separator. So a title above it,
empty rows, letter case, and commas, semicolons, tabs or spaces make no difference.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import charset_normalizer
import numpy as np
import pandas as pd

from stenella.errors import StenellaError

TableSource: TypeAlias = str | Path | pd.DataFrame

LARGEST_BYTES = 2 << 30
_HEADER_WITHIN_LINES = 200
_MOST_COLUMNS, _SPARE_CELLS = 2000, 10  # spreadsheets leave empty cells at the ends of rows
_SEPARATORS = (",", ";", "\t", "|", " ")
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—")
_UNITS = ("m", "deg", "dd", "metres", "meters", "degrees")  # a header may add these to a name: "Depth (m)"

_SECONDS = ("sec", "secs", "seconds")
_OTHER_UNITS = ("km", "cm", "mm", "ft", "feet", "fathoms", "nmi", "ms", "msec", "us", "µs", "μs", "min", "khz", "fts")

_NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u202f]")
_NAMES_OF_FILES = {"file", "files", "path", "relative_path", "recording"}  # these must stay as they are on the disk

_UNIT_CELL = r"(?i)|-|[(\[]\D*[)\]]|m|s|m/s|hz|ppm|psu|utc|°c?|deg\w*"
_THOUSANDS = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"
_PLAIN = r"[+-]?\d*{0}\d+(?:[eE][+-]?\d+)?"
_DAY_AND_MONTH = r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"
_ZONE = r"(?i):\d\d(?:[.,]\d+)?\s*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$|\dZ$"


@dataclass(frozen=True)
class Table:
    """Cells by column, indexed by line in the file. Columns that were not asked for keep their own headers."""

    name: str
    cells: pd.DataFrame
    headers: Mapping[str, str]  # each column's header as it was written
    separator: str = ","

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        """Whether the column is there with something in it."""
        return column in self.cells and bool((self.cells[column] != "").any())

    def refusal(self, row: int, problem: str) -> StenellaError:
        """An error that names the line of a row, which is counted from 0."""
        return StenellaError(f"{self.name}, line {self.cells.index[row]}: {problem}")

    def check(self, wrong: np.ndarray, column: str, problem: str) -> None:
        """Refuse the first wrong row: its column and value, then the `problem`."""
        if np.any(wrong):
            row = int(np.argmax(wrong))
            value = self.text(column)[row]
            raise self.refusal(row, f"{column} {f'{value[:60]!r} ' if value else ''}{problem}")

    def text(self, column: str, *, required: bool = False) -> np.ndarray:
        """A column's strings; blank where a cell or the whole column is absent."""
        values = self.cells[column].to_numpy(object) if column in self.cells else np.full(len(self), "", object)
        if "'" in "".join(values):  # our own tables guard text that a spreadsheet would run
            values = np.array([re.sub(r"^'(?='*[=+\-@\t\r])", "", cell) for cell in values], object)
        if required:
            self.check(values == "", column, "is blank; fill it in or delete the row")
        return values

    def choices(self, column: str, names: Sequence[str]) -> np.ndarray:
        """Each cell's index among the hydrophones' `names`, whatever its letter case and its kind of spaces."""
        codes, written = pd.factorize(self.text(column, required=True))
        indices = {loose_name(name): at for at, name in enumerate(names)} | {name: at for at, name in enumerate(names)}
        found = np.array([indices.get(cell, indices.get(loose_name(cell), -1)) for cell in written], int)[codes]
        self.check(found < 0, column, f"is not in the array file, which has {', '.join(names)[:200]}")
        return found

    def numbers(self, column: str, *, required: bool = False) -> np.ndarray:
        """A column's numbers, NaN where blank, with either decimal mark."""
        cells = self.text(column, required=required)
        if not self._decimal_comma:
            try:
                values = np.where(cells == "", "nan", cells).astype(float)
            except ValueError:
                values = np.full(len(cells), np.nan)
            if np.isfinite(values[cells != ""]).all():
                self._check_no_dotted_thousands(column)
                return values
        values = self._spelt_numbers(column)
        blank = pd.Series(cells, dtype=str).str.lower().isin(_BLANKS).to_numpy()
        self.check(~np.isfinite(values) & (required | ~blank), column, "is not a number")
        return values

    def times(self, column: str, *, required: bool = False) -> pd.DatetimeIndex:
        """A column's dates with their times: in UTC if they carry a zone, and otherwise naive. NaT is blank.

        Times of day alone take their dates from a `date` column, if that was asked for.
        """
        cells = pd.Series(self.text(column, required=required), dtype=str)
        if "date" in self:
            cells = cells.mask(cells.str.match(r"\d\d?:"), pd.Series(self.text("date"), dtype=str) + " " + cells)
        given = ~cells.str.lower().isin(_BLANKS).to_numpy()
        dated = cells.str.contains(r"\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.*\d{2}.*:|\d{8}|[A-Za-z]{3}.*\d{4}").to_numpy()
        self.check((given | required) & ~dated, column, "is not a date and time; write it as 2024-06-30T14:05:00Z")
        zoned = cells.str.contains(_ZONE).to_numpy()
        self.check(given & ~zoned & zoned.any(), column, "has no time zone, though other rows have; add it")
        cells = cells.where(given).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        if times[given].isna().any():
            day_first = self._day_first(column, cells)
            times = pd.to_datetime(cells, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
        self.check(given & times.isna().to_numpy(), column, "is not a date and time; write it as 2024-06-30T14:05:00Z")
        in_utc = zoned.any() or re.search("utc|gmt|gps", self.headers.get(column, ""), re.IGNORECASE)
        return pd.DatetimeIndex(times) if in_utc else pd.DatetimeIndex(times).tz_localize(None)

    def _day_first(self, column: str, cells: pd.Series) -> bool:
        parts = cells.str.extract(_DAY_AND_MONTH)
        first, second = parts[0].astype(float), parts[2].astype(float)
        if (first > 12).any() or (parts[1] == ".").any():
            self.check((second > 12).to_numpy(), column, "has the month first, unlike other rows; use 2024-06-30")
            return True
        if not (second > 12).any():
            unclear = (first.notna() & (first != second)).to_numpy()
            self.check(unclear, column, "could be day/month or month/day; write dates as 2024-06-30")
        return False

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that some cell shows beyond doubt: `1,5` and `1.000,5` do, and `1,500` does not."""
        cells = pd.Series(self.cells.head(2000).to_numpy().ravel(), dtype=str).str.replace("−", "-")
        marks = set()
        for mark, other in (".,", ",."):
            own, foreign = re.escape(mark), re.escape(other)
            plain = cells.str.fullmatch(_PLAIN.format(own)) & ~cells.str.fullmatch(_THOUSANDS.format(own, foreign))
            grouped = cells.str.fullmatch(_THOUSANDS.format(foreign, own)) & cells.str.contains(own)
            if (plain | grouped).any():
                marks.add(mark)
        return marks

    @property
    def _decimal_comma(self) -> bool:
        return self._marks == {","} or (not self._marks and self.separator == ";" and self._has_commas)

    @property
    def _has_commas(self) -> bool:
        return any(re.fullmatch(r"[+-]?\d+,\d+", cell) for cell in self.cells.head(2000).to_numpy().ravel())

    def _check_no_dotted_thousands(self, column: str) -> None:
        """Among whole numbers between semicolons, 1.000 is likelier a thousand than one."""
        if self.separator == ";" and not self._marks:
            cells = pd.Series(self.text(column), dtype=str)
            unclear = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d\d0") & cells.str.fullmatch(r"[+-]?\d+").any()
            self.check(unclear.to_numpy(), column, "could be a decimal or thousands; write it with no grouping")

    def _spelt_numbers(self, column: str) -> np.ndarray:
        cells = pd.Series(self.text(column), dtype=str).str.replace("[−–]", "-", regex=True)
        cells = cells.map(_without_spaced_thousands).astype(str)
        mark, other = (",", ".") if self._decimal_comma else (".", ",")
        grouped = cells.str.fullmatch(_THOUSANDS.format(re.escape(other), re.escape(mark)))
        if self._marks != {mark}:
            unclear = grouped & (cells.str.count("[.,]") == 1)
            self.check(unclear.to_numpy(), column, "could be a decimal or thousands; write it with no grouping")
        cells = cells.where(~grouped, cells.str.replace(other, "")).str.replace(",", ".")
        return pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)


def read_table(
    source: TableSource,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, Iterable[str]] | None = None,
) -> Table:
    """Read a text table, or take a data frame, and find the wanted columns in it.

    Headers match whatever their case and punctuation: `Begin Time (s)` is `begin_time_s`. `aliases` gives a
    column's other names, which serve where its own is absent.
    """
    spellings = _spellings([*required, *optional], aliases or {})
    if isinstance(source, pd.DataFrame):
        name, separator, header = "the table", ",", [str(column) for column in source.columns]
        cells = source.astype(str).where(source.notna(), "").set_axis(range(2, len(source) + 2))
    else:
        name = str(source)
        separator, header, cells = _read_cells(Path(source), spellings)
    columns = _column_names(name, header, spellings)
    if missing := [column for column in required if column not in columns]:
        found = ", ".join(header)[:300]
        raise StenellaError(f"{name} has no column {', '.join(missing)}; its header reads: {found}")
    cells = cells.set_axis(columns, axis=1)
    for column in set(columns) - _NAMES_OF_FILES if not isinstance(source, pd.DataFrame) else ():
        if _NO_BREAK_SPACES.search("".join(cells[column].to_numpy())):
            cells[column] = cells[column].map(with_plain_spaces).astype(object)
    return Table(name, cells, dict(zip(columns, header, strict=True)), separator)


def read_text(path: Path) -> str:
    """A text file's content, in the encodings that editors and spreadsheets save."""
    if not path.is_file():
        raise StenellaError(f"{path} is not a file; check the path")
    if path.stat().st_size > LARGEST_BYTES:
        raise StenellaError(f"{path} is over {LARGEST_BYTES >> 30} GB; split it")
    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    match = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if match is None or "\0" in str(match)[:4096]:
        raise StenellaError(f"{path} is not a text table; save it as CSV")
    return unicodedata.normalize("NFC", str(match))


def with_plain_spaces(text: str) -> str:
    """Text that is pasted from a page or a document brings no-break spaces, which nobody can see."""
    return _NO_BREAK_SPACES.sub(" ", text)


def loose_name(name: str) -> str:
    """A name without the differences that cannot be seen or are not meant, such as a no-break space."""
    return " ".join(name.replace("\u200b", "").casefold().split())


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def _without_spaced_thousands(cell: str) -> str:
    return re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", cell)


def _spellings(wanted: Sequence[str], aliases: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each accepted header and its column, the preferred ones first."""
    names = [(column, column) for column in wanted]
    names += [(alias, column) for column in wanted for alias in aliases.get(column, ())]
    names += [(name[:-1] + unit, column) for name, column in names if name.endswith("_s") for unit in _SECONDS]
    spellings: dict[str, str] = {}
    for unit in ("", *_UNITS):
        for spelling, column in names:
            spellings.setdefault(_key(spelling + unit), column)
    return spellings


def _column_names(name: str, header: list[str], spellings: Mapping[str, str]) -> list[str]:
    keys = [_key(cell) for cell in header]
    found: dict[int, str] = {}
    for key, column in spellings.items():
        if key in keys and column not in found.values():
            if keys.count(key) > 1:
                raise StenellaError(f"{name} has two columns named {header[keys.index(key)]}; keep one")
            found[keys.index(key)] = column
    for index, cell in enumerate(header):
        if index not in found:
            _check_unit(name, cell, [column for column in spellings.values() if column not in found.values()])
            found[index] = cell if cell and cell not in found.values() else f"column {index + 1}"
    return [found[index] for index in range(len(header))]


def _check_unit(name: str, header: str, columns: Iterable[str]) -> None:
    """A wanted column in another unit must be neither passed over nor taken for seconds, metres or hertz."""
    for column in columns:
        stem = _key(re.sub(r"_(m_s|s|m|hz)$", "", column))
        if _key(header).startswith(stem) and _key(header).removeprefix(stem) in _OTHER_UNITS:
            raise StenellaError(f"{name} gives {header}; convert it to metres, seconds or hertz, as {column}")


def _find_header(lines: list[str], spellings: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The header's index among the lines, the separator, and the header's cells."""

    def split(at: int, separator: str) -> list[str]:
        cells = next(csv.reader([lines[at][:100_000]], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]

    def merit(choice: tuple[int, str]) -> tuple[int, bool]:
        cells = split(*choice)
        named = {spellings[key] for key in map(_key, cells) if key in spellings}
        # Words of a title can be columns' names too, so a header split at spaces must be mostly names.
        return len(named) * (choice[1] != " " or 2 * len(named) > len(cells)), len(cells) > 1

    top, separator = max(((at, separator) for separator in _SEPARATORS for at in range(len(lines))), key=merit)
    return top, separator, split(top, separator)


def _with_stray_quotes_escaped(body: str, separator: str, columns: int) -> str:
    """Raven and people write quotes as plain text, while a spreadsheet may put a cell of several lines between them.

    A quote that opens a cell is plain text if it is never properly closed, or if it would swallow a row.
    """
    if '"' not in body:
        return body
    split = re.escape(separator)
    opening = re.compile(rf'(?:^|(?<={split})) *+(")', re.MULTILINE)
    quoted, plain = re.compile(rf'"((?:[^"]|"")*+)" *(?={split}|\n|\Z)'), re.compile(rf"[^{split}\n]*")
    full = min(columns - 1, max(line.count(separator) for line in body.split("\n", 20)[:20]))
    parts, copied, searched = [], 0, 0
    while found := opening.search(body, searched):
        start = found.start(1)
        cell = quoted.match(body, start)
        if cell and separator == "\t":
            is_stray = "\t" in cell[1]
        else:  # a comma in a sentence has a space after it
            is_stray = not cell or ("\n" in cell[1] and len(re.findall(rf"{split}(?! )", cell[1])) >= max(full, 1))
        cell = plain.match(body, start) if is_stray else cell
        assert cell
        searched = cell.end()
        if is_stray:
            parts += [body[copied:start], '"' + cell[0].replace('"', '""') + '"']
            copied = searched
    return "".join([*parts, body[copied:]])


def _read_cells(path: Path, spellings: Mapping[str, str]) -> tuple[str, list[str], pd.DataFrame]:
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise StenellaError(f"{path} is empty; it needs a header that names its columns")
    lines = text.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]
    top, separator, header = _find_header(lines, spellings)
    if len(header) > _MOST_COLUMNS:
        raise StenellaError(f"{path} has over {_MOST_COLUMNS} columns; keep only those that are needed")
    width = len(header) + _SPARE_CELLS
    # Blank lines stand in for the title, so that the parser counts lines as the user does.
    body = _with_stray_quotes_escaped(text.split("\n", top + 1)[-1] * (len(lines) > top + 1), separator, len(header))
    text = separator.join(["-"] * width) + "\n" * (top + 1) + body
    options = {"header": None, "dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        cells = pd.read_csv(io.BytesIO(text.encode()), sep=separator, **options)
    except pd.errors.ParserError as error:
        raise StenellaError(f"{path} has a row with far too many cells: {str(error).strip()}") from error
    cells = cells.set_axis(cells.index + 1)[top + 1 :]
    if re.search(r"[^\S\n]", text if separator in ",;|" else text.replace(separator, "")):
        cells = cells.map(str.strip).astype(object)
    filled = cells.to_numpy() != ""
    remarks = np.array([cell[:1] == "#" for cell in cells[0].to_numpy()], bool) & ~filled[:, 2:].any(1)
    rows = filled.any(1) & ~remarks & (cells.to_numpy()[:, : len(header)] != np.array(header, object)).any(1)
    if rows.any():  # a row of units may stand under the header, and one of totals at the foot
        head, foot = np.flatnonzero(rows)[[0, -1]]
        if all(re.fullmatch(_UNIT_CELL, cell) or _key(cell) in _OTHER_UNITS for cell in cells.iloc[head]):
            rows[head] = False
            for title, unit in zip(header, cells.iloc[head], strict=False):
                if column := spellings.get(_key(title)):
                    _check_unit(str(path), f"{column.partition('_')[0]} {unit}", [column.partition("_")[0]])
        rows[foot] &= not re.fullmatch(r"(?i)totals?:?|```", cells.iloc[foot, 0])
    if (spilt := rows & filled[:, len(header) :].any(1)).any():
        raise StenellaError(
            f"{path}, line {cells.index[spilt.argmax()]}: more cells than the {len(header)} headers; "
            "with decimal commas, separate the columns by semicolons"
        )
    return separator, header, cells.iloc[rows, : len(header)]
