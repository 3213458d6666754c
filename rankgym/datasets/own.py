"""Users' own data: arrays, tables and files, alone or as train, dev and test."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rankgym.checks import check_choice, existing_path, listing
from rankgym.datasets.arrays import holds_arrays, naming_errors, read_arrays
from rankgym.datasets.dataset import SPLITS, Dataset, Scores
from rankgym.limits import check_limit


def read_own(
    data: Any,
    temporal: bool = False,
    columns: dict[str, Any] | None = None,
    dialect: dict[str, Any] | None = None,
    missing: str | float | None = None,
    duplicates: str | None = None,
    date_format: str | None = None,
) -> Dataset:
    check_choice("duplicates", duplicates, (None, "mean"))
    if not isinstance(missing, Real) or isinstance(missing, bool) or np.isnan(missing):
        check_choice("missing, if not a number,", missing, (None, "unavailable", "complete"))
    for name, value in (("columns", columns), ("dialect", dialect)):
        if not isinstance(value, Mapping | None):
            raise ValueError(f"{name} must be a dict, not {value!r}")

    def read(split: str, source: Any) -> Scores:
        is_path = isinstance(source, str | os.PathLike)
        if is_path and holds_arrays(source := existing_path(source)):
            source, *others = read_arrays(source).values()
            if others:
                raise ValueError(f"the file for the {split} split holds splits of its own")
        elif is_path or hasattr(source, "columns"):
            from rankgym.datasets.tables.files import open_table
            from rankgym.datasets.tables.scores import Reading, read_scores

            settings = dialect or {}
            reading = Reading(
                columns or {}, settings.get("decimal"), duplicates, date_format, temporal
            )
            with naming_errors(source if is_path else "the DataFrame"):
                return read_scores(open_table(source, settings), reading)
        return Scores(_array(source))

    return _combine({split: read(split, source) for split, source in _parts(data).items()}, missing)


def _parts(data: Any) -> Mapping[str, Any]:
    if isinstance(data, Mapping):
        if set(data) != set(SPLITS):
            raise ValueError(f"a dict of splits needs train, dev and test, not {listing(data)}")
        return {split: data[split] for split in SPLITS}
    if not isinstance(data, str | os.PathLike):
        return {"all": data}
    path = existing_path(data)
    if not path.is_dir():
        return read_arrays(path) if holds_arrays(path) else {"all": path}
    parts = {}
    for split in SPLITS:
        files = [file for file in path.iterdir() if file.name.lower().startswith(f"{split}.")]
        if len(files) != 1:
            found = listing(file.name for file in files) or "none"
            raise ValueError(f"{path} needs one file named {split}.*, but has {found}")
        parts[split] = files[0]
    return parts


def _array(source: Any) -> np.ndarray:
    if isinstance(source, np.ndarray):
        check_limit("cells", source.size, f"an array of shape {source.shape}")
    try:
        array = np.array(source, float, order="C", ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"data must be a rectangular array of numbers: {error}") from error
    if np.ma.is_masked(source):
        array[source.mask] = np.nan
    return array


def _combine(parts: dict[str, Scores], missing: Any) -> Dataset:
    """Line the splits up by item, and settle their missing pairs together."""
    if len({part.items is None for part in parts.values()}) > 1:
        raise ValueError("some splits name their items and others do not")
    items = tuple(dict.fromkeys(item for part in parts.values() for item in part.items or ()))
    index = {item: column for column, item in enumerate(items)}
    check_limit(
        "cells", sum(len(part.matrix) for part in parts.values()) * len(items), "the splits"
    )

    def aligned(part: Scores, matrix: np.ndarray) -> np.ndarray:
        if part.items is None or part.items == items:
            return matrix
        full = np.full((len(matrix), len(items)), np.nan)
        full[:, [index[item] for item in part.items]] = matrix
        return full

    splits = {name: aligned(part, part.matrix) for name, part in parts.items()}
    logged = {
        name: aligned(part, part.positions)
        for name, part in parts.items()
        if part.positions is not None
    }
    notes = [
        ("" if name == "all" else f"{name}: ") + part.note
        for name, part in parts.items()
        if part.note
    ]
    holes = {name: np.isnan(matrix) for name, matrix in splits.items()}
    left_out: tuple[str, ...] = ()
    if count := sum(int(hole.sum()) for hole in holes.values()):
        total = sum(hole.size for hole in holes.values())
        counted = f"{count:,} of {total:,} pairs of context and item are missing (empty or NaN)"
        if missing is None:
            raise ValueError(
                f"{counted}; set missing to 'unavailable', to a number to fill in, "
                "or to 'complete' to keep only the items that miss none"
            )
        if missing == "complete":
            gaps = [hole.reshape(-1, hole.shape[-1]).any(axis=0) for hole in holes.values()]
            kept = ~np.any(gaps, axis=0)
            if not kept.any():
                raise ValueError(f"{counted}, and no item is complete")
            names = np.array(items or [str(position) for position in range(len(kept))], object)
            items, left_out = tuple(names[kept]), tuple(names[~kept])
            splits = {name: matrix[..., kept] for name, matrix in splits.items()}
            logged = {name: matrix[..., kept] for name, matrix in logged.items()}
            notes.append(f"{counted}: kept the {len(items):,} complete items of {len(kept):,}")
        else:
            filler = -np.inf if missing == "unavailable" else missing
            splits = {name: np.where(holes[name], filler, splits[name]) for name in splits}
            notes.append(f"{counted}: read as {missing}")
    dataset = Dataset.from_arrays(splits, items=items or None, left_out=left_out, notes=(*notes,))
    for name in logged if len(logged) == len(splits) else ():
        dataset.splits[name] = replace(dataset.splits[name], positions=logged[name].reshape(-1))
    return dataset
