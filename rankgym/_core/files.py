"""Writing files safely: in one step, and over nothing but a command's own earlier output.

A hidden folder beside a command's outputs keeps the checksum of each, and the folder's lock.
"""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

_RECORDS = ".rankgym"
ADVICE = "choose another name, or pass --force to replace it"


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


@dataclass(frozen=True)
class Outputs:
    """One command's right to write.

    Args:
        inputs: The files that it reads.
        force: Replace anything.
        recognises: Whether a file that has no checksum on record is ours, going by what it holds.
    """

    inputs: Iterable[Path] = ()
    force: bool = False
    recognises: Callable[[Path], bool] = lambda path: False

    def check(self, *paths: Path) -> None:
        """Raise FileExistsError if writing one of the `paths` would lose something."""
        for path in paths:
            if path.is_dir():
                raise FileExistsError(f"{path} is a folder; move it, or choose another name")
            if not self.force and (reason := self._objection(path)):
                raise FileExistsError(f"{path} {reason}; {ADVICE}")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """A place to write a draft, which then becomes `path`."""
        record = _record_of(path)
        record.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=record.parent) as folder:
            yield (draft := Path(folder, path.name))
            self.check(path)  # It may have changed while the command worked.
            # Both count for a moment, so that a kill at any point leaves a file that is on record.
            old, new = checksum_of(path) if path.exists() else b"", checksum_of(draft)
            write_bytes(record, old + b"\n" + new)
            draft.replace(path)
            write_bytes(record, new)

    def _objection(self, path: Path) -> str:
        if any(is_same_file(path, each) for each in self.inputs):
            return "is this task's input, or another file that this command reads"
        if not os.path.lexists(path):
            return ""
        if not path.is_file():
            return "is a broken link or a special file"
        if (record := _record_of(path)).is_file():
            unchanged = checksum_of(path) in record.read_bytes().split()
            return "" if unchanged else "has changed since rankgym wrote it"
        return "" if self.recognises(path) else "exists, and rankgym has no record of writing it"


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep other trainings and benchmarks out of `folder`. The lock ends with the process."""
    (folder / _RECORDS).mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _RECORDS / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(
            f"{folder} is in use by a training or benchmark that is still running; "
            "wait for it, or choose another folder"
        ) from None
    try:
        yield
    finally:
        lock.release()


def process_lock(purpose: str, subject: str) -> FileLock:
    """A lock between this user's processes on this machine. It ends with the one that holds it."""
    user = os.getuid() if hasattr(os, "getuid") else ""
    name = f"rankgym-{user}-{purpose}-{mark_of(subject)}.lock"
    return FileLock(Path(tempfile.gettempdir(), name), thread_local=False)


def mark_of(path: str) -> str:
    """A short name for a `path`, which gives nothing of it away."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def is_same_file(first: Path, second: Path) -> bool:
    """Through links and other spellings, and for files that do not exist yet."""
    with suppress(OSError):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _record_of(path: Path) -> Path:
    return path.parent / _RECORDS / f"{path.name}.sha256"


def checksum_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
