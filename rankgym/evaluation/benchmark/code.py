"""Hashes of the code behind a run and of the files that it reads, so that a change outdates it."""

import ast
import hashlib
import inspect
import os
import site
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from rankgym._core.files import checksum_of
from rankgym._core.jit.disk_cache import FOLDER as KERNELS

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
_NOT_OWN = [_PACKAGE, *map(Path, _LIBRARIES)]
# Code that mentions one of these can import what its import statements do not show.
_LOADERS = {"importlib", "__import__", "runpy", "pkgutil", "exec", "eval", "sys.path", "site"}
_STARTED = time.time()
_OPENED: list[dict[Path, bool]] = []  # For each `noting_reads`: whether each file was written.
_READ: dict[str, str] = {}


class Code(NamedTuple):
    """What a policy is made of, besides rankgym."""

    own: tuple[Path, ...] = ()  # the user's modules, or an agent's files
    libraries: tuple[Path, ...] = ()  # the top file of each installed package that those import
    is_dynamic: bool = False  # whether running it may import more

    def digest(self) -> str:
        if not self.own:
            return ""
        # Installing a package writes its files anew, so the time stands for its version.
        installed = [f"{file} {file.stat().st_mtime_ns}" for file in self.libraries]
        return _hash([*map(file_hash, self.own), *installed])


@cache
def rankgym_hash() -> str:
    return _hash(file.read_text("utf-8") for file in sorted(_PACKAGE.rglob("*.py")))


def code_of(kind: str, policy: Any, folder: Path) -> Code:
    """For what `find_policy(kind, folder)` found. Imports count wherever they stand in a file."""
    if (folder / kind).is_dir() and hasattr(policy, "trained_on"):
        return Code(tuple(sorted(file for file in (folder / kind).iterdir() if file.is_file())))
    named = kind.rpartition(":")[0]
    waiting = [named, getattr(inspect.getmodule(policy), "__name__", "")]
    seen, own, libraries, is_dynamic = {""}, set[Path](), set[Path](), False
    while waiting:
        if (name := waiting.pop()) in seen or (top := name.partition(".")[0]) == "rankgym":
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if not (spec := _find(name)) or not spec.has_location or not spec.origin:
            continue
        if not is_own(file := Path(spec.origin)) and top != named.partition(".")[0]:
            libraries |= {file} if name == top and file.is_file() else set()
            continue
        # A module inside an archive is covered by the archive.
        own.add(next(place for place in (file, *file.parents) if place.exists()))
        with suppress(SyntaxError, ValueError, OSError):  # Not source: its hash is all there is.
            tree = ast.parse(file.read_bytes())
            waiting += _imports(tree, spec.parent)
            is_dynamic |= not _LOADERS.isdisjoint(_mentions(tree))
            own.update(_scripts_named(tree, file.parent))
    return Code(tuple(sorted(own)), tuple(sorted(libraries)), is_dynamic)


def loaded_modules() -> dict[str, str]:
    """The hash of each of the user's modules in this process; none if it may have been edited."""
    spaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    files = [Path(file) for space in spaces if isinstance(file := space.get("__file__"), str)]
    return {
        str(file): file_hash(file) if file.stat().st_mtime < _STARTED else "edited"
        for file in files
        if is_own(file) and file.is_file()
    }


@contextmanager
def noting_reads() -> Iterator[None]:
    """Add the user's files that the block reads to `files_read`.

    Those that it writes too are its own work, such as checkpoints, and are left out.
    """
    _listen_for_opens()
    opened: dict[Path, bool] = {}
    _OPENED.append(opened)
    try:
        yield
    finally:
        _OPENED.pop()
        for file, was_written in opened.items():
            is_data = file.suffix not in (".py", ".pyc") and file.is_file()
            if is_data and not was_written and is_own(file) and not _is_the_systems(file):
                _READ[str(file)] = file_hash(file)


def files_read() -> dict[str, str]:
    """Each one's hash. All in this process count, since code may keep what it has read once."""
    return dict(_READ)


@cache
def _listen_for_opens() -> None:
    """Python's audit hooks cannot be removed, so there is one, which mostly does nothing."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _OPENED and not isinstance(arguments[0], int):
            file = Path(os.fsdecode(arguments[0])).absolute()
            writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            _OPENED[-1][file] = _OPENED[-1].get(file, False) or writes

    sys.addaudithook(note)


def _is_the_systems(file: Path) -> bool:
    return any(file.is_relative_to(folder) for folder in (Path("/proc"), Path("/sys"), KERNELS))


def is_own(file: Path) -> bool:
    """Whether a module is the user's own: neither installed nor ours."""
    return not any(file.is_relative_to(folder) for folder in _NOT_OWN)


def file_hash(file: Path) -> str:
    return checksum_of(file).decode()[:16] if file.is_file() else ""


def _hash(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _find(name: str) -> ModuleSpec | None:
    """Where a module is, without running it or its packages."""
    package, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not package:
            return find_spec(name)
        if (above := _find(package)) and above.submodule_search_locations:
            spec = PathFinder.find_spec(last, list(above.submodule_search_locations))
            if spec:
                spec.name = name
            return spec
    return None


def _imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _mentions(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute):
            yield ast.unparse(node)
    for name in _imports(tree, None):
        yield from (name, name.partition(".")[0])


def _scripts_named(tree: ast.AST, folder: Path) -> Iterator[Path]:
    """A file that is run by its path leaves no trace among the loaded modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and (name := str(node.value)).endswith(".py"):
            yield from filter(os.path.isfile, (folder / name, Path.cwd() / name))
