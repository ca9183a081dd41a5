"""How a text file separates its fields and spells its numbers."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from neaw.data.formats.records import excerpt

_MISSING = re.compile(r"(?i)|n/?a|#n/a|null|none|-?nan\(\w*\)|-?1\.#(qnan|ind)0*")
_COMMENT = re.compile(r"^\s*(#(?!N/A)|//|%).*|\s(#(?!N/A)|//).*")
_SPACED_FIELD = re.compile(r'"[^"]*"|\S+')
_NUMERAL = re.compile(r"[-+\u2212]?[.,]*\d[\d.,]*([eE][-+]?\d+)?")


def without_comment(line: str) -> str:
    return _COMMENT.sub("", line) if "#" in line or "/" in line or "%" in line else line


@dataclass(frozen=True)
class Dialect:
    separator: str | None  # None stands for any run of white space.
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        if '"' not in line:
            return [field.strip() for field in line.split(self.separator)]
        if self.separator is None:
            return [field.strip('"') for field in _SPACED_FIELD.findall(line)]
        try:
            return [
                field.strip() for field in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            ]
        except csv.Error as error:
            raise ValueError(f"cannot split {excerpt(line)} ({error})") from None

    def number(self, field: str) -> float | None:
        """The field's value, NaN where it marks a missing one, or None for anything else."""
        if self.decimal == "." or "." not in field:
            try:
                return float(field.replace(self.decimal, "."))
            except ValueError:
                pass
        if _MISSING.fullmatch(field):
            return float("nan")
        group, decimal = ("[, '\u2019\xa0\u202f]", r"\.") if self.decimal == "." else ("[. '\u2019\xa0\u202f]", ",")
        field = field.replace("\u2212", "-")
        if re.fullmatch(rf"[-+]?([1-9]\d?\d?({group}\d\d\d)+|\d*)({decimal}\d+)?(?<=\d)([eE][-+]?\d+)?", field):
            return float(re.sub(group, "", field).replace(",", "."))
        return None


def detect_dialect(lines: Sequence[str]) -> Dialect:
    """The dialect of some lines from a file, of which most hold points."""
    # The last lines are the least likely to be titles.
    separator = max((";", "\t", "|", None, ","), key=lambda candidate: _score(Dialect(candidate), lines[-5:]))
    fields = [field for line in lines[-50:] for field in Dialect(separator).split(line)]
    commas = [field for field in fields if "," in field and _NUMERAL.fullmatch(re.sub(r"\s", "", field))]
    with_point, with_comma = Dialect(separator, "."), Dialect(separator, ",")
    if not commas or any(with_comma.number(field) is None for field in commas):
        return with_point
    if any(with_point.number(field) is None for field in commas):
        return with_comma
    # Every comma could be grouping thousands. Where all numbers have one, they more likely have three decimals.
    numerals = [field for field in fields if _NUMERAL.fullmatch(field)]
    if any("." in field for field in numerals):
        return with_point
    if separator == ";" or len(numerals) == len(commas):
        return with_comma
    raise ValueError(f"the comma in {commas[0]!r} may mark decimals or thousands; save it with decimal points")


def _score(dialect: Dialect, lines: Sequence[str]) -> tuple[int, int]:
    """How many lines split into two or more numbers, and then how few fields are left that are not numbers."""
    rows, others = 0, 0
    for line in lines:
        fields = [field for field in dialect.split(line) if field]
        # `1, 2, 3` is not three numbers between spaces.
        numbers = sum(
            not field.endswith(",") and (dialect.number(field), Dialect(None, ",").number(field)) != (None, None)
            for field in fields
        )
        rows += numbers >= 2
        others += len(fields) - numbers
    return rows, -others
