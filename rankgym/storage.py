"""Writing files so that a reader, or a crash, never meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedWriter
from pathlib import Path
from typing import Any


@contextmanager
def atomic_write(path: Path) -> Iterator[BufferedWriter]:
    """A file that takes the place of `path` only once the block has written all of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def check_format(path: Path, stored: dict[str, Any], known: int) -> None:
    if stored.get("format") != known:
        raise ValueError(
            f"{path} has format {stored.get('format')}, from rankgym {stored.get('version')}, "
            f"but this version reads format {known}; upgrade rankgym"
        )
