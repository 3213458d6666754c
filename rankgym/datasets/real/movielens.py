"""MovieLens 100K (Harper and Konstan, 2015): a request for each minute in which a user rates."""

import io
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np

from rankgym._core.checks import check_limit
from rankgym.datasets.arrays import naming_errors
from rankgym.datasets.downloads import Archive, Arrays, Location, prepared
from rankgym.datasets.requests import Dataset, Requests, split_in_order

ARCHIVE = Archive(
    "ml-100k.zip",
    "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
    "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
)
# fmt: off
GENRES = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
)
# fmt: on
_CANDIDATES, _POPULARITY = 100, 0.1
_MINUTES_A_DAY = 1440


def load(data: Location | None = None) -> Dataset:
    arrays = prepared(ARCHIVE, prepare, data)
    scores, minutes = arrays["scores"], arrays["minutes"]
    requests = Requests(
        np.arange(0, scores.size + 1, scores.shape[1]),
        scores.ravel(),
        arrays["candidates"].ravel(),
        times=minutes.astype("datetime64[m]").astype("datetime64[ns]"),
    )
    requests = requests.keep(requests.scores > -np.inf)
    return Dataset(
        {name: requests.between(*ends) for name, ends in _split_by_day(minutes).items()},
        items=tuple(map(str, arrays["films"])),
        groups=dict(zip(GENRES, map(np.flatnonzero, arrays["genres"].T), strict=True)),
    )


def prepare(source: Path) -> Arrays:
    """Each request's minute and its best unseen films, with their scores, in time order."""
    with naming_errors(source):
        ratings = np.loadtxt(io.StringIO(_read(source, "u.data")), np.int64, ndmin=2)
        rows = [line.split("|") for line in _read(source, "u.item").strip().split("\n")]
        catalogue = np.array(sorted([int(row[0]), *map(int, row[-len(GENRES) :])] for row in rows))
        ids = catalogue[:, 0]
        if ratings.shape[1] != 4 or not np.isin(ratings[:, 1], ids).all():
            raise ValueError("u.data must hold a user, a film of u.item, stars and a Unix time")
        ratings = ratings[np.argsort(ratings[:, 3], kind="stable")]
        users = np.unique(ratings[:, 0], return_inverse=True)[1]
        films, minutes = np.searchsorted(ids, ratings[:, 1]), ratings[:, 3] // 60
        check_limit("cells", max(users.max() + 1, len(ids)) * len(ids), "the model")
        train = slice(*_split_by_day(minutes)["train"])
    similarity, popularity = _fit(users[train], films[train], len(ids))
    by_user = [
        _recommend(films[users == user], minutes[users == user], similarity, popularity)
        for user in range(users.max() + 1)
    ]
    asked, candidates, scores = map(np.concatenate, zip(*by_user, strict=True))
    order = np.argsort(asked, kind="stable")
    order = order[scores[order, 0] > -np.inf]  # Who has seen every film gets no list.
    return {
        "minutes": asked[order],
        "candidates": candidates[order],
        "scores": scores[order],
        "films": ids,
        "genres": catalogue[:, 1:],
    }


def _read(source: Path, name: str) -> str:
    if source.is_dir():
        for path in sorted(source.rglob(name)):
            return path.read_text("latin-1")
    else:
        with zipfile.ZipFile(source) as archive:
            for entry in archive.infolist():
                if PurePosixPath(entry.filename).name == name:
                    check_limit("bytes", entry.file_size, name)
                    return archive.read(entry).decode("latin-1")
    raise ValueError(f"it holds no {name}")


def _split_by_day(minutes: np.ndarray) -> dict[str, tuple[int, int]]:
    """Where each split starts and ends among the rising `minutes`. Days are in UTC."""
    firsts = [*np.unique(minutes // _MINUTES_A_DAY, return_index=True)[1], len(minutes)]
    if len(firsts) <= 3:
        raise ValueError("train, dev and test need ratings on 3 days or more")
    parts = split_in_order(len(firsts) - 1)
    return {name: (firsts[part.start], firsts[part.stop]) for name, part in parts.items()}


def _fit(users: np.ndarray, films: np.ndarray, n_films: int) -> tuple[np.ndarray, np.ndarray]:
    """The cosine between films' sets of raters, and their sizes as a share of the largest."""
    rated = np.zeros((users.max() + 1, n_films))
    rated[users, films] = 1
    raters = rated.sum(axis=0)
    similarity = rated.T @ rated / np.sqrt(np.maximum(np.outer(raters, raters), 1))
    return similarity, raters / raters.max()


def _recommend(
    films: np.ndarray, minutes: np.ndarray, similarity: np.ndarray, popularity: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One user's requests. Each knows only the ratings of earlier minutes."""
    asked, earlier = np.unique(minutes, return_index=True)
    sums = np.cumsum(np.vstack([0 * popularity, similarity[films]]), axis=0)
    scores = sums[earlier] / np.maximum(earlier, 1)[:, None] + _POPULARITY * popularity
    for row, count in zip(scores, earlier, strict=True):
        row[films[:count]] = -np.inf
    best = np.argsort(-scores, kind="stable")[:, :_CANDIDATES].astype(np.int32)
    return asked, best, np.take_along_axis(scores, best, axis=1)
