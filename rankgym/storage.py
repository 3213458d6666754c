"""Writing files so that a reader, or a crash, never meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any


@contextmanager
def atomic_write(path: Path) -> Iterator[BytesIO]:
    """A buffer that becomes the file `path` once the block has filled it.

    Libraries that meet a full disk in mid-write raise errors of their own, which hide the cause.
    """
    yield (content := BytesIO())
    write_bytes(path, content.getbuffer())


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Replace the file `path` in one step."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def check_format(path: Path, stored: dict[str, Any], known: int) -> None:
    if stored.get("format") != known:
        raise ValueError(
            f"{path} has format {stored.get('format')}, from rankgym {stored.get('version')}, "
            f"but this version reads format {known}; upgrade rankgym"
        )
