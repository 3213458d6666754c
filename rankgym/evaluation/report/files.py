"""The names of a report's files, which are known before any result is."""

import re
from collections.abc import Iterable
from pathlib import Path

PAGE, OVERVIEW = "report.html", "regret"
FIGURE_SUFFIXES = ("png", "pdf")
_KINDS = ("cost", "exposure", "learning")
_TABLES = ("leaderboard.csv", "leaderboard.md", "leaderboard.tex", "overall.csv")
_COPYING_SECONDS = 2


def figure_stems(tasks: Iterable[str]) -> dict[tuple[str, str], str]:
    """By task and kind of figure."""
    stems: dict[tuple[str, str], str] = {}
    for number, task in enumerate(dict.fromkeys(tasks), 1):
        for kind in _KINDS:
            stem = re.sub(r"[^a-z0-9]+", "-", f"{task} {kind}".lower()).strip("-")[:80]
            stems[task, kind] = f"{stem}-{number}-{kind}" if stem in stems.values() else stem
    return stems


def figure_path(folder: Path, stem: str, suffix: str) -> Path:
    return folder / "figures" / f"{stem}.{suffix}"


def report_files(folder: Path, tasks: Iterable[str]) -> list[Path]:
    """All that a report on these `tasks` may write."""
    stems = [OVERVIEW, *figure_stems(tasks).values()]
    figures = [figure_path(folder, stem, suffix) for stem in stems for suffix in FIGURE_SUFFIXES]
    return [folder / name for name in (PAGE, *_TABLES)] + figures


def is_from_a_report(path: Path) -> bool:
    """For reports from before checksums were kept: our page, and what was written before it."""
    page = (path.parent.parent if path.suffix[1:] in FIGURE_SUFFIXES else path.parent) / PAGE
    return (
        page.is_file()
        and b"<footer>Made with rankgym " in page.read_bytes()
        and path.stat().st_mtime <= page.stat().st_mtime + _COPYING_SECONDS
    )
