"""Last.fm, as the paper's authors call it: scores for 50 items over 600 steps."""

from rankgym.datasets.arrays import read_splits
from rankgym.datasets.downloads import PAPER_DATA, Archive, Location, prepared
from rankgym.datasets.requests import Dataset

ARCHIVE = Archive(
    "lastfm_len_top_10.tar.gz",
    f"{PAPER_DATA}/lastfm_len_top_10.tar.gz",
    "d632d7e382950c3985592688b4eaaa14267e9e21ccb1a38b4c4c8c98642c2986",
)


def load(data: Location | None = None) -> Dataset:
    return Dataset.from_arrays(prepared(ARCHIVE, read_splits, data))
