"""TV audience: 20 channels over 48 time slots, as the paper's authors prepared it."""

from rankgym.datasets.arrays import read_splits
from rankgym.datasets.downloads import PAPER_DATA, Archive, Location, prepared
from rankgym.datasets.requests import Dataset

ARCHIVE = Archive(
    "zf_tv.zip",
    f"{PAPER_DATA}/zf_tv.zip",
    "63a890022f1755f56bdc88816bce631754da4d3977b5679a0138c9c919b6d07a",
)


def load(data: Location | None = None) -> Dataset:
    return Dataset.from_arrays(prepared(ARCHIVE, read_splits, data))
