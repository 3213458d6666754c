"""Reading cells as ids, and finding the rows that share them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from rankgym.datasets.names import Names
from rankgym.datasets.tables.table import SPREADSHEET_ERROR, Column, as_text, is_list, matches
from rankgym.ids import spell_id


def distinct(cells: Any) -> tuple[np.ndarray, pa.Array]:
    """Each cell's code, and each code's text, in order of first appearance. An empty cell is ""."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.combine_chunks()
        values = pa.concat_arrays([as_text(cells.dictionary), pa.array([""])])
        codes, used = pd.factorize(cells.indices.cast(pa.int32()).fill_null(-1).to_numpy())
        return codes.astype(np.int32), values.take(used % len(values))
    if is_list(cells) or pa.types.is_null(cells.type) or hasattr(cells.type, "storage_type"):
        cells = pa.chunked_array([as_text(cells.combine_chunks())])
    encoded = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy(), as_text(encoded.dictionary)


def read_ids(column: Column, allow_blank: bool = False) -> tuple[np.ndarray, Names]:
    """Each row's code, in order of first appearance, and each code's id."""
    codes, values = distinct(column.cells)
    if (unusual := matches(values, r".*[^\x00-\x7f].*|\d+\.0")).any():
        spelled = pa.array(map(spell_id, values.filter(unusual).to_pylist()), pa.string())
        values = pc.replace_with_mask(values, pa.array(unusual), spelled)
    for code in np.flatnonzero(matches(values, SPREADSHEET_ERROR)):
        raise ValueError(
            f"{column.place(np.argmax(codes == code))} is a spreadsheet's error, not a name; "
            "mend the cell, or empty it"
        )
    merged = values.dictionary_encode()
    if len(merged.dictionary) < len(values):
        codes = merged.indices.to_numpy()[codes]
    if not allow_blank and (blank := merged.dictionary.index("").as_py()) >= 0:
        raise ValueError(f"line {column.lines[np.argmax(codes == blank)]} has no {column.name}")
    return codes, Names(merged.dictionary)


def joint_codes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A code for each combination of the parts' codes, in order of first appearance."""
    codes = parts[0]
    for part in parts[1:]:
        codes = pd.factorize(codes.astype(np.int64) * (int(part.max()) + 1) + part)[0]
    return codes


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code first stands, for codes in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def match_rows(known: Sequence[Column], sought: Sequence[Column]) -> np.ndarray:
    """For each row of `sought`, the one row of `known` with the same ids, or -1."""
    parts = []
    for pair in zip(known, sought, strict=True):
        (codes, ids), (others, other_ids) = (read_ids(each, allow_blank=True) for each in pair)
        parts.append(np.concatenate([codes, ids.find(other_ids)[others]]) + 1)
    mine, theirs = np.split(joint_codes(parts), [len(known[0].cells)])
    if np.array_equal(mine, theirs):
        return np.arange(len(mine))
    index = pd.Index(mine)
    return index.get_indexer(theirs) if index.is_unique else np.full(len(theirs), -1)
