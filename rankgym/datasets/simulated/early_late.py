"""The paper's synthetic data: items 4 and 5 are cheap to show early, 6 and 7 late."""

import numpy as np

from rankgym.datasets.requests import SPLITS, Dataset


def load() -> Dataset:
    early, late = [1, 1, 1, 1, -1, 0.5, 0, 0], [1, 1, 1, 1, 0, 0, -1, 0.5]
    return Dataset.from_arrays(dict.fromkeys(SPLITS, np.repeat([early, late], 200, axis=0)))
