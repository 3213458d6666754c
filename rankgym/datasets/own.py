"""Users' own data: arrays, tables and files, alone or as train, dev and test."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rankgym._core.checks import check_limit, existing_path, listing
from rankgym.datasets.arrays import holds_arrays, is_path, naming_errors, read_arrays
from rankgym.datasets.combining import combine
from rankgym.datasets.reading import Part, Reading
from rankgym.datasets.requests import SPLITS, Dataset, array_requests


def read_own(data: Any, **answers: Any) -> Dataset:
    """Read `data`, given any of `Reading`'s fields."""
    reading = Reading(**answers)
    sources = _sources(data)
    arrays = [each for each in sources.values() if isinstance(each, np.ndarray)]
    check_limit("cells", sum(array.size for array in arrays), "the data's arrays")
    if "all" not in sources:
        reading = replace(reading, split_seed=0)  # Times have no split to settle.
    parts = {split: _read(split, source, reading) for split, source in sources.items()}
    truths = {}
    if reading.truth is not None and any(part.requests.truth is None for part in parts.values()):
        if isinstance(reading.truth, str) and not is_path(reading.truth):
            raise ValueError(f"truth={reading.truth!r} is neither a file nor a long table's column")
        sources = _sources(reading.truth)
        if set(sources) != set(parts):
            raise ValueError("truth must have the shape of data: both whole, or both by split")
        plain = replace(reading, truth=None, temporal=False, split_seed=0)
        truths = {split: _read(split, source, plain) for split, source in sources.items()}
    return combine(parts, truths, reading)


def is_table(source: Any) -> bool:
    """Whether `source` is a path or a DataFrame."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _sources(data: Any) -> Mapping[str, Any]:
    if isinstance(data, Mapping):
        if set(data) != set(SPLITS):
            raise ValueError(f"a dict of splits needs train, dev and test, not {listing(data)}")
        return {split: data[split] for split in SPLITS}
    if not isinstance(data, str | os.PathLike):
        return {"all": data}
    path = existing_path(data)
    if not path.is_dir():
        return read_arrays(path) if holds_arrays(path) else {"all": path}
    by_split = {
        split: [file for file in path.iterdir() if file.name.lower().partition(".")[0] == split]
        for split in SPLITS
    }
    if not any(by_split.values()):
        return {"all": path}  # One table in parts, as warehouses write Parquet.
    sources = {}
    for split, files in by_split.items():
        if len(files) != 1:
            found = listing(file.name for file in files) or "none"
            raise ValueError(f"{path} needs one file named {split}.*, but has {found}")
        sources[split] = files[0]
    return sources


def _read(split: str, source: Any, reading: Reading) -> Part:
    if isinstance(source, str | os.PathLike) and holds_arrays(path := existing_path(source)):
        source, *others = read_arrays(path).values()
        if others:
            raise ValueError(f"the file for the {split} split holds splits of its own")
    if not is_table(source):
        array = _array(source)
        for marker in (marker for marker in reading.markers if isinstance(marker, Real)):
            array[array == marker] = np.nan
        return Part(array_requests(split, array))

    from rankgym.datasets.tables.files import open_table
    from rankgym.datasets.tables.long import read_long
    from rankgym.datasets.tables.roles import find_roles, is_long
    from rankgym.datasets.tables.wide import read_wide

    with naming_errors("the DataFrame" if hasattr(source, "columns") else source):
        table = open_table(source, reading.dialect, reading.markers)
        roles = find_roles(table.columns, reading.columns)
        return (read_long if is_long(table, roles, reading) else read_wide)(table, roles, reading)


def _array(source: Any) -> np.ndarray:
    if isinstance(source, np.ndarray):
        check_limit("cells", source.size, f"an array of shape {source.shape}")
        check_limit("items", source.shape[-1] if source.ndim else 0, "the data's items")
    try:
        array = np.array(source, float, order="C", ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"data must be a rectangular array of numbers: {error}") from error
    if np.ma.is_masked(source):
        array[source.mask] = np.nan
    return array
