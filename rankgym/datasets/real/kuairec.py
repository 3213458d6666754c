"""KuaiRec (Gao et al., CIKM 2022): watch ratios of the videos that every user saw."""

import zipfile
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from rankgym._core.checks import check_limit
from rankgym.datasets.arrays import naming_errors
from rankgym.datasets.downloads import Archive, Arrays, Location, prepared
from rankgym.datasets.requests import Dataset, seeded_split

ARCHIVE = Archive(
    "KuaiRec.zip",
    "https://zenodo.org/records/18164998/files/KuaiRec.zip",
    "c23f211cf109c7a060a25a4afe9e8c681b1ccbbc816cca921d87ad37dd11c70c",
)
FULL_USERS, FULL_TEST_SHAPE = 1411, (283, 50)
AUTHORS_BEST_UTILITY = 7.139678
_MATRIX = "small_matrix.csv"
_COLUMNS = {"user_id": "int64", "video_id": "int64", "watch_ratio": "float64"}


def load(data: Location | None = None, n_items: int | None = None) -> Dataset:
    relevance = prepared(ARCHIVE, prepare, data)["relevance"]
    users, videos = relevance.shape
    extent = "" if users >= FULL_USERS else f"an excerpt: the full data has {FULL_USERS:,} users; "
    note = f"{extent}{videos:,} videos were seen by all {users:,} users"
    return Dataset.from_arrays(seeded_split(relevance[:, : n_items or 50]), notes=(note,))


def prepare(source: Path) -> Arrays:
    """Users by first appearance, times complete videos by id."""
    import pandas as pd

    with naming_errors(source), _open_matrix(source) as file:
        log = pd.read_csv(file, usecols=list(_COLUMNS), dtype=_COLUMNS, index_col=False)
        users, user_ids = pd.factorize(log["user_id"])
        videos, video_ids = pd.factorize(log["video_id"], sort=True)
        check_limit("cells", len(user_ids) * len(video_ids), "users x videos")
        ratios = np.full((len(user_ids), len(video_ids)), np.nan)
        ratios[users, videos] = log["watch_ratio"]
        seen = ~np.isnan(ratios)
        if flawed := len(log) - seen.sum():
            raise ValueError(f"{flawed:,} rows repeat a pair or have no watch_ratio")
        if not seen.all(axis=0).any():
            raise ValueError("no video was seen by every user; read it with RankConstraint-v0")
    return {"relevance": np.minimum(ratios[:, seen.all(axis=0)] / 2, 1)}


def _open_matrix(source: Path) -> IO[bytes]:
    if source.is_dir():
        for path in sorted(source.rglob(_MATRIX)):
            return path.open("rb")
    elif source.suffix.lower() == ".zip":
        with zipfile.ZipFile(source) as archive:
            for name in archive.namelist():
                if PurePosixPath(name).name == _MATRIX:
                    return archive.open(name)
    else:
        return source.open("rb")
    raise ValueError(f"it holds no {_MATRIX}")
