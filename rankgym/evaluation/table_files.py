"""Tables as files and as text. Users' text stays text in each format."""

import json
import re
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from rankgym._core.files import write_bytes

# Spreadsheets run a cell that starts like a formula. A leading apostrophe makes it text.
_FORMULA = r"'*[=+\-@\t\r]"
_TEXT_COLUMNS = ("task", "policy", "contexts", "data_hash", "aids")


def write_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".json":
        text = table.to_json(
            orient="records", indent=1, double_precision=15, force_ascii=False, date_format="iso"
        )
    else:
        text = as_csv(table)
    write_bytes(path, text.encode())


def as_csv(table: pd.DataFrame) -> str:
    return table.map(_as_text).rename(columns=_as_text).to_csv(index=False, lineterminator="\n")


def read_table(path: Path) -> pd.DataFrame:
    """Undo `write_table`."""
    try:
        if path.suffix.lower() == ".json":
            return pd.DataFrame(json.loads(path.read_bytes()))
        types = dict.fromkeys(_TEXT_COLUMNS, str)
        table = pd.read_csv(
            path, dtype=types, keep_default_na=False, na_values=[""], index_col=False
        )
    except ValueError as error:
        raise ValueError(f"{path} does not read as a table: {error}") from error
    return table.replace(f"^'({_FORMULA})", r"\1", regex=True)


def as_text(table: pd.DataFrame, form: str = "simple", left: int = 1) -> str:
    """A table of strings in one of tabulate's forms, with the first `left` columns flush left."""
    if form == "pipe":
        table = table.map(as_markdown)
    align = ["left"] * left + ["right"] * (table.shape[1] - left)
    return tabulate(table.to_numpy(), list(table), form, disable_numparse=True, colalign=align)


def as_markdown(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"([\\`*_<>|&$~\[\]])", r"\\\1", " ".join(text.split()))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell
