"""NumPy files, never unpickled: alone, compressed, or as splits in a folder or an archive."""

import bz2
import csv
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from rankgym._core.checks import check_limit
from rankgym.datasets.requests import SPLITS

DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, lzma.LZMAError, zlib.error)


@contextmanager
def naming_errors(path: object) -> Iterator[None]:
    """Put the file's name in whatever goes wrong while it is read."""
    try:
        yield
    except (*_DAMAGE, EOFError, SyntaxError) as error:
        raise ValueError(f"{path} is damaged or not what its name says: {error}") from error
    except (ValueError, LookupError, NotImplementedError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error


def is_path(text: str) -> bool:
    """Whether a file or a folder has this name."""
    # Unlike pathlib, this takes any text without an error.
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def holds_arrays(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        with naming_errors(path), zipfile.ZipFile(path) as zipped:
            return any(name.endswith(".npy") for name in zipped.namelist())
    return bool({".npy", ".npz", ".tar", ".tgz"} & set(path.suffixes[-2:]))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The splits at `path`; or `{"all": array}` if it holds a single array."""
    with naming_errors(path):
        found: dict[str, np.ndarray] = {}
        for name, file in _members(path):
            if name in found:
                raise ValueError(f"it holds more than one {name}.npy")
            found[name] = _read_npy(file)
        if set(SPLITS) <= set(found):
            return {split: found[split] for split in SPLITS}
        if len(found) != 1:
            raise ValueError(f"expected one array, or train, dev and test; found {sorted(found)}")
        return {"all": found.popitem()[1]}


def read_splits(path: Path) -> dict[str, np.ndarray]:
    arrays = read_arrays(path)
    if "all" in arrays:
        raise ValueError(f"{path} must hold train.npy, dev.npy and test.npy")
    return arrays


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    def is_array(name: str) -> bool:
        return name.endswith(".npy") and not PurePosixPath(name).name.startswith(".")

    if path.is_dir():
        for member in sorted(path.rglob("*.npy")):
            if member.stem in SPLITS:
                with member.open("rb") as file:
                    yield member.stem, file
        return
    with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as stream:
        if ".npy" in path.suffixes:
            yield path.stem, stream
        elif {".zip", ".npz"} & set(path.suffixes):
            with zipfile.ZipFile(stream) as zipped:
                for name in filter(is_array, zipped.namelist()):
                    yield PurePosixPath(name).stem, zipped.open(name)
        else:
            # Opened by path, since the authors' Last.fm tar is not compressed as its name says.
            with tarfile.open(path) as tarred:
                for entry in tarred:
                    if is_array(entry.name) and (content := tarred.extractfile(entry)):
                        check_limit("bytes", entry.size, entry.name)
                        yield PurePosixPath(entry.name).stem, io.BytesIO(content.read())


def _read_npy(file: IO[bytes]) -> np.ndarray:
    header = io.BytesIO(file.read(1 << 14))
    version = np.lib.format.read_magic(header)
    read_header = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")
    shape, _, dtype = read_header(header)
    if dtype.kind not in "biuf":
        raise ValueError(f"its array holds {dtype} values, not numbers; nothing is ever unpickled")
    check_limit("cells", int(np.prod(shape, dtype=object)), f"an array of shape {shape}")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
