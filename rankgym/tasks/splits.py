"""Checking a data set's arrays, and cutting them into the splits that episodes are drawn from."""

import math
from dataclasses import replace

import numpy as np

from rankgym.datasets.dataset import SPLITS, UNAVAILABLE_BELOW, Dataset, seeded_split
from rankgym.limits import check_limit

_LARGEST = 1e30


def arrange(
    dataset: Dataset, temporal: bool, horizon: int | None, n_items: int | None, seed: int
) -> tuple[Dataset, int]:
    """The data set as three `(contexts, items)` splits, and the horizon."""
    splits = {name: _relevance(name, array) for name, array in dataset.splits.items()}
    widths = {name: array.shape[-1] for name, array in splits.items()}
    width = min(widths.values())
    if width != max(widths.values()):
        raise ValueError(f"the splits must have the same items, but their counts are {widths}")
    if n_items is not None and n_items > width:
        raise ValueError(f"n_items is {n_items}, but the data has only {width} items")
    n_items = n_items or width
    check_limit("items", n_items, "the data's items")

    if temporal and horizon is None:
        if "all" in splits and splits["all"].ndim == 2:
            raise ValueError("temporal data in one table needs horizon, the length of a period")
        horizon = splits.get("all", splits.get("test", np.empty(0))).shape[-2]

    def cut(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        arrays = {name: array[..., :n_items] for name, array in arrays.items()}
        if temporal and horizon:
            arrays = {name: _periods(name, array, horizon) for name, array in arrays.items()}
        if "all" in arrays:
            arrays = _divide(arrays["all"] if temporal else _rows(arrays["all"]), temporal, seed)
        return {name: np.require(_rows(array), float, ["C", "W"]) for name, array in arrays.items()}

    kept = cut(splits)
    left_out = sum(len(_rows(array)) for array in splits.values()) - sum(map(len, kept.values()))
    notes = (f"{left_out:,} contexts after the last whole period were left out",) * bool(left_out)
    horizon = horizon or len(kept["test"])
    check_limit("steps", horizon, "horizon")
    arranged = replace(
        dataset,
        splits=kept,
        items=dataset.items and dataset.items[:n_items],
        left_out=dataset.left_out + (dataset.items or ())[n_items:],
        logged=cut(dataset.logged),
        notes=dataset.notes + notes,
    )
    return arranged, int(horizon)


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, array.shape[-1])


def _label(split: str) -> str:
    return "the data" if split == "all" else f"the {split} split"


def _relevance(split: str, array: np.ndarray) -> np.ndarray:
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            f"{_label(split)} must have shape (contexts, items) or (periods, steps, items) "
            f"and not be empty, but its shape is {array.shape}"
        )
    array = np.asarray(array, float)
    if not -_LARGEST < array.min() <= array.max() < _LARGEST:
        array = np.where(array <= UNAVAILABLE_BELOW, -np.inf, array)
        flawed = np.argwhere(~(np.abs(array) < _LARGEST) & (array != -np.inf))
        if len(flawed):
            value = array[tuple(flawed[0])]
            raise ValueError(
                f"{_label(split)} holds {'NaN' if np.isnan(value) else value} at index "
                f"{flawed[0].tolist()}; relevance must be finite and below {_LARGEST:g} in size, "
                "or -inf for an unavailable item"
            )
    return array


def _periods(split: str, array: np.ndarray, horizon: int) -> np.ndarray:
    steps = array.shape[-2]
    if steps < horizon or (array.ndim == 3 and steps != horizon):
        raise ValueError(f"horizon is {horizon}, but {_label(split)} has periods of {steps} steps")
    return array[..., : steps - steps % horizon, :].reshape(-1, horizon, array.shape[-1])


def _divide(array: np.ndarray, temporal: bool, seed: int) -> dict[str, np.ndarray]:
    if len(array) < 3:
        unit = "whole periods" if temporal else "contexts"
        raise ValueError(f"train, dev and test need 3 {unit} or more; the data has {len(array)}")
    if not temporal:
        return seeded_split(array, seed)
    held_out = min(math.ceil(len(array) / 5), len(array) // 3)
    return dict(zip(SPLITS, np.split(array, [-2 * held_out, -held_out]), strict=True))
