"""Generated files in the layout of MovieLens 100K."""

from pathlib import Path

import numpy as np

FILMS, DAY, START = 130, 86_400, 10_100 * 86_400


def draw_ratings():
    rng = np.random.default_rng(0)
    rows = [
        (user, film, rng.integers(1, 6), START + rng.integers(10) * DAY + rng.integers(150))
        for user in range(1, 13)
        for film in rng.choice(FILMS, 45, replace=False) + 1
    ]
    return np.array(rows)


def write_movielens(folder, ratings):
    Path(folder).mkdir(parents=True)
    np.savetxt(f"{folder}/u.data", ratings, "%d", "\t")
    flags = np.eye(19, dtype=int).astype(str)
    lines = [f"{i}|Café {i}|01-Jan-1995||link|{'|'.join(flags[i % 19])}\n" for i in range(1, 131)]
    Path(folder, "u.item").write_text("".join(lines), "latin-1")
    return folder
