"""Downloading a source once, and keeping the arrays prepared from it."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from rankgym import __version__
from rankgym._core.checks import existing_path
from rankgym._core.files import atomic_write

Arrays = dict[str, np.ndarray]
Location = str | os.PathLike[str]

PAPER_DATA = (
    "https://raw.githubusercontent.com/xkianteb/ranking_constraints/"
    "5102acb7c2e76c8d11d1dd30fd74c9e08abb4637/data"
)
_PREPARED_FORMAT = 1
_CONNECT_AND_READ_SECONDS = (4, 30)


@dataclass(frozen=True)
class Archive:
    name: str
    url: str
    sha256: str


def data_folder() -> Path:
    default = platformdirs.user_cache_path("rankgym") / "data"
    return Path(os.environ.get("RANKGYM_DATA") or default).expanduser()


def prepared(archive: Archive, prepare: Callable[[Path], Arrays], local: Location | None) -> Arrays:
    """The arrays that `prepare` makes from the archive, or from `local` in its place."""
    folder = data_folder()
    source, name = folder / archive.name, archive.name
    if local is not None:
        if not isinstance(local, str | os.PathLike):
            raise ValueError(
                f"on a named task, data is the path of {archive.name} or of its contents; "
                "use RankConstraint-v0 for arrays and tables"
            )
        source = existing_path(local).resolve()
        name += "-" + hashlib.sha256(bytes(source)).hexdigest()[:12]
    cache = folder / f"{name}.prepared-{_PREPARED_FORMAT}.npz"

    with ExitStack() as stack:
        with suppress(OSError):  # In a read-only folder no one writes, so no lock is needed.
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / f"{name}.lock"))
        if arrays := _read_cache(cache, source):
            return arrays
        if not source.exists():
            _download(archive, folder)
        arrays = prepare(source)
        with suppress(OSError), atomic_write(cache) as file:
            np.savez(file, allow_pickle=False, stamp=_stamp(source), **arrays)
        return arrays


def _stamp(source: Path) -> str:
    files = sorted(source.rglob("*")) if source.is_dir() else [source]
    return str([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def _read_cache(cache: Path, source: Path) -> Arrays:
    """What is cached for this very source, or nothing. The archive itself may have been deleted."""
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), cache.open("rb") as file:
        arrays = dict(np.load(file))
        if str(arrays.pop("stamp")) == (source.exists() and _stamp(source)) or not source.exists():
            return arrays
    return {}


def _download(archive: Archive, folder: Path) -> None:
    import pooch

    downloader = pooch.HTTPDownloader(
        progressbar=True,
        chunk_size=1 << 16,
        timeout=_CONNECT_AND_READ_SECONDS,
        # Some hosts refuse the name that requests sends by default.
        headers={"User-Agent": f"rankgym/{__version__}"},
    )
    pooch.get_logger().setLevel("WARNING")
    try:
        # pooch moves the file into place only once its checksum is right.
        pooch.retrieve(archive.url, archive.sha256, archive.name, folder, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "wrong checksum" if "SHA256" in str(error) else type(error).__name__
        if (response := getattr(error, "response", None)) is not None:
            cause = f"HTTP {response.status_code} {response.reason}"
        raise OSError(
            f"could not download {archive.name} ({cause}). Get it from {archive.url} and save it "
            f"as {folder / archive.name}, or use KuaiRecSim, which needs no download"
        ) from error
