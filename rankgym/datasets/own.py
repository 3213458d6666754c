"""Users' own data: arrays, tables and files, alone or as train, dev and test."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rankgym._core.checks import check_limit, existing_path, listing
from rankgym.datasets.arrays import holds_arrays, is_path, naming_errors, read_arrays
from rankgym.datasets.reading import Part, Reading
from rankgym.datasets.requests import (
    SPLITS,
    Dataset,
    Requests,
    array_requests,
    groups_of,
    split_label,
    with_churn,
)

Splits = dict[str, Requests]


def read_own(data: Any, **answers: Any) -> Dataset:
    """Read `data`, given any of `Reading`'s fields."""
    reading = Reading(**answers)
    sources = _sources(data)
    arrays = [each for each in sources.values() if isinstance(each, np.ndarray)]
    check_limit("cells", sum(array.size for array in arrays), "the data's arrays")
    if "all" not in sources:
        reading = replace(reading, split_seed=0)  # Times have no split to settle.
    parts = {split: _read(split, source, reading) for split, source in sources.items()}
    if reading.churn is not None and not isinstance(reading.churn, str):
        splits = with_churn({name: part.requests for name, part in parts.items()}, reading.churn)
        parts = {name: replace(part, requests=splits[name]) for name, part in parts.items()}
    truths = {}
    if reading.truth is not None and any(part.requests.truth is None for part in parts.values()):
        if isinstance(reading.truth, str) and not is_path(reading.truth):
            raise ValueError(f"truth={reading.truth!r} is neither a file nor a long table's column")
        sources = _sources(reading.truth)
        if set(sources) != set(parts):
            raise ValueError("truth must have the shape of data: both whole, or both by split")
        plain = replace(reading, truth=None, is_truth=True, temporal=False, split_seed=0)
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
        if not reading.is_truth:
            refuse_columns(reading, "an array")
        array = _array(source)
        for marker in (marker for marker in reading.markers if isinstance(marker, Real)):
            array[array == marker] = np.nan
        return Part(array_requests(split, array))

    from rankgym.datasets.tables.files import open_table
    from rankgym.datasets.tables.long import read_long
    from rankgym.datasets.tables.roles import find_roles, is_long
    from rankgym.datasets.tables.visits import without_visit_columns
    from rankgym.datasets.tables.wide import read_wide

    with naming_errors("the DataFrame" if hasattr(source, "columns") else source):
        table = open_table(source, reading.dialect, reading.markers)
        table, visits = without_visit_columns(table, reading)
        roles = find_roles(table.columns, reading.columns)
        read = read_long if is_long(table, roles, reading) else read_wide
        return read(table, roles, visits, reading)


def refuse_columns(keywords: Any, source: str) -> None:
    """Refuse a `session` or `churn` that names a column, for a `source` that has none."""
    for keyword in ("session", "churn"):
        if isinstance(name := getattr(keywords, keyword), str):
            raise ValueError(f"{keyword}={name!r} names a column, but {source} has no columns")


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


def combine(parts: dict[str, Part], truths: dict[str, Part], reading: Reading) -> Dataset:
    """The parts as a matrix, or as candidate lists if their requests list different items."""
    for field, what in (("items", "name their items"), ("memberships", "have the groups column")):
        if len({getattr(part, field) is None for part in parts.values()}) > 1:
            raise ValueError(f"some splits {what} and others do not")
    notes = [
        part.note if name == "all" else f"{name}: {part.note}"
        for name, part in parts.items()
        if part.note
    ]
    splits = {name: part.requests for name, part in parts.items()}
    if any(split.positions is None for split in splits.values()):
        splits = {name: replace(split, positions=None) for name, split in splits.items()}
    memberships, splits = _shared_names(parts, splits, "memberships")
    is_long = any(split.items is not None for split in splits.values())
    items, splits = _shared_names(parts, splits, "items")
    if items is not None:
        check_limit("items", len(items), "the table's items")
        complete = all(len(split.scores) == len(split) * len(items) for split in splits.values())
        if memberships is not None or (is_long and not complete and reading.missing is None):
            widths = np.concatenate([np.diff(split.starts) for split in splits.values()])
            notes.append(f"candidate lists of {widths.min():,} to {widths.max():,} items")
        else:
            items, splits = _as_matrices(items, splits, parts)

    for name, part in parts.items():
        if truths:
            aligned = replace(part, requests=splits[name], items=items, memberships=memberships)
            splits[name] = with_truth(name, aligned, truths[name])
        if part.time_order is not None and (np.diff(part.time_order) < 0).any():
            splits[name] = splits[name].take(part.time_order)
    groups = sorted(groups_of(memberships or ()).items(), key=lambda group: _natural_key(group[0]))
    zones = sorted({part.timezone for part in parts.values() if part.timezone})
    if len(zones) > 1 and reading.period and not reading.timezone:
        raise ValueError(f"the splits' times are in {listing(zones)}; set timezone to one")
    dataset = Dataset(
        splits,
        items,
        groups=None if memberships is None else dict(groups),
        group_column=None if memberships is None else reading.groups,
        memberships=memberships,
        in_time_order=all(part.time_order is not None for part in parts.values()),
        timezone=zones[0] if zones else None,
        notes=tuple(notes),
    )
    return _without_holes(dataset, reading)


def _natural_key(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _shared_names(
    parts: dict[str, Part], splits: Splits, field: str
) -> tuple[Sequence[str] | None, Splits]:
    """The parts' `items` or `memberships` as one list, and the splits with codes into it."""
    first, *others = (getattr(part, field) for part in parts.values())
    if all(names == first for names in others):
        return first, splits
    shared, recoded = first.union(others), {}
    for name, split in splits.items():
        codes = shared.find(getattr(parts[name], field))
        recoded[name] = replace(split, **{field: codes[split.codes(field)]})
    return shared, recoded


def _as_matrices(
    items: Sequence[str], splits: Splits, parts: dict[str, Part]
) -> tuple[tuple[str, ...], Splits]:
    """Every request with every item in one order: the first table's if it is wide, else by name."""
    count = sum(map(len, splits.values()))
    check_limit("cells", count * len(items), f"{count:,} contexts x {len(items):,} items")
    names = list(items)
    order = list(range(len(names)))
    if next(iter(parts.values())).requests.items is not None:
        order.sort(key=lambda code: _natural_key(names[code]))
    columns = np.argsort(order)

    def spread(split: Requests) -> Requests:
        if split.items is None and (np.diff(columns) > 0).all():
            return split
        cells = split.owners * len(names) + columns[split.codes("items")]
        arrays = {}
        for field in ("scores", "truth", "positions"):
            if (values := getattr(split, field)) is not None:
                arrays[field] = np.full(len(split) * len(names), np.nan)
                arrays[field][cells] = values
        return Requests(np.arange(len(split) + 1) * len(names), **split.by_request(), **arrays)

    return tuple(names[code] for code in order), {name: spread(s) for name, s in splits.items()}


def _without_holes(dataset: Dataset, reading: Reading) -> Dataset:
    splits, missing = dict(dataset.splits), reading.missing
    if dataset.has_lists:
        splits = {name: replace(s, items=s.codes("items")) for name, s in splits.items()}
    holes = {name: np.isnan(split.scores) for name, split in splits.items()}
    if not (count := sum(int(hole.sum()) for hole in holes.values())):
        return replace(dataset, splits=splits)
    total = sum(hole.size for hole in holes.values())
    counted = f"{count:,} of {total:,} pairs of context and item are missing (empty or NaN)"
    if missing not in (None, "complete"):
        filler = -np.inf if missing == "unavailable" else missing
        for name, split in splits.items():
            truth = split.truth
            if truth is not None:
                truth = np.where(holes[name] & np.isnan(truth), filler, truth)
            scores = np.where(holes[name], filler, split.scores)
            splits[name] = replace(split, scores=scores, truth=truth)
        notes = (*dataset.notes, f"{counted}: read as {missing}")
        return replace(dataset, splits=splits, notes=notes)

    advice = f"{counted}; set missing to 'unavailable' or to a number to fill in"
    if dataset.has_lists:
        raise ValueError(advice)
    if len({split.width for split in splits.values()}) > 1:
        return dataset  # Arranging it names the splits' widths.
    gaps = np.concatenate([hole.reshape(-1, dataset.n_items) for hole in holes.values()])
    names = np.array(dataset.items or list(map(str, range(dataset.n_items))), object)
    if missing is None:
        advice += ", or to 'complete' to keep only the items that miss none"
        if dataset.items and (empty := list(names[gaps.all(axis=0)])):
            advice += f". {listing(empty)}: no scores at all; if those columns are not items, "
            advice += f"set {reading.advice(ignore=empty)}"
        raise ValueError(advice)
    if not (kept := ~gaps.any(axis=0)).any():
        raise ValueError(f"{counted}, and no item is complete")
    return replace(
        dataset,
        splits={name: split.keep(np.tile(kept, len(split))) for name, split in splits.items()},
        items=tuple(names[kept]),
        left_out=tuple(names[~kept]),
        notes=(
            *dataset.notes,
            f"{counted}: kept the {kept.sum():,} complete items of {len(names):,}",
        ),
    )


def with_truth(split: str, data: Part, truth: Part) -> Requests:
    """The data's requests with `truth`: matched by name where both have names, else by place."""
    requests, given = data.requests, truth.requests
    mismatch = f"truth must have the shape of {split_label(split)}"
    by_place = data.items is None or truth.items is None
    if by_place and (requests.items is not None or given.items is not None):
        raise ValueError(f"{mismatch}: with a long table, give a column's name or a like table")
    if len(given) != len(requests) or (by_place and _shape(given) != _shape(requests)):
        raise ValueError(f"{mismatch}, {_shape(requests)}, but its shape is {_shape(given)}")
    if by_place:
        return replace(requests, truth=given.scores)

    from rankgym.datasets.names import Names
    from rankgym.datasets.tables.columns import joint_codes, match_rows

    items = Names(data.items).find(Names(truth.items))
    for name in (Names(truth.items)[index] for index in np.flatnonzero(items < 0)):
        raise ValueError(f"{mismatch}, which has no item {name!r}")
    rows = np.arange(len(given))
    if shared := [name for name in data.labels if name in truth.labels]:
        rows = match_rows([data.labels[n] for n in shared], [truth.labels[n] for n in shared])
        if (rows < 0).any():
            raise ValueError(f"{mismatch}, but their values of {', '.join(shared)} do not match")
    keys = [
        [requests.owners, rows[given.owners]],
        [requests.codes("items"), items[given.codes("items")]],
    ]
    if data.memberships is not None and truth.memberships is not None:
        known = Names(data.memberships).find(Names(truth.memberships)) + 1
        keys.append([requests.codes("memberships") + 1, known[given.codes("memberships")]])
    cells = joint_codes([np.concatenate(pair) for pair in keys])
    values = np.full(cells.max() + 1, np.nan)
    values[cells[len(requests.scores) :]] = given.scores
    values = values[cells[: len(requests.scores)]]
    if absent := (np.isnan(values) & (requests.scores > -np.inf)).sum():
        raise ValueError(f"{mismatch}, but it lacks {absent:,} of the pairs of context and item")
    return replace(requests, truth=values)


def _shape(requests: Requests) -> tuple[int, ...]:
    if requests.periods is None:
        return len(requests), requests.width
    return len(requests.periods) - 1, int(requests.periods[1]), requests.width
