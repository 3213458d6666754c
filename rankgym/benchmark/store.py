"""A benchmark's folder: a file for each finished run, and the list of the experiment's runs."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from rankgym import __version__
from rankgym.storage import check_format, write_bytes

FORMAT = 1
_INDEX = "experiment.json"
_IDENTITY = ("task", "cost", "policy", "seed")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, keys: list[str]) -> None:
        """Record which runs make up the experiment. Runs of other settings stay, unused."""
        self._write(self.folder / _INDEX, {"runs": keys})

    def has(self, key: str) -> bool:
        try:
            return "episodes" in self._read(self._path(key))
        except (OSError, ValueError):
            return False

    def put(self, key: str, result: dict[str, Any], agent_files: dict[str, bytes]) -> None:
        for name, content in agent_files.items():
            write_bytes(self.folder / "agents" / key / Path(name).name, content)
        self._write(self._path(key), result)
        self._failure(key).unlink(missing_ok=True)

    def put_failure(self, key: str, text: str) -> Path:
        write_bytes(self._failure(key), text.encode())
        return self._failure(key)

    def results(self) -> tuple[list[dict[str, Any]], int]:
        """The experiment's finished runs in order, and how many are missing."""
        if not (self.folder / _INDEX).is_file():
            raise FileNotFoundError(
                f"{self.folder} is not a benchmark's folder: it has no {_INDEX}"
            )
        paths = [self._path(key) for key in self._read(self.folder / _INDEX)["runs"]]
        finished = [self._read(path) | {"key": path.stem} for path in paths if path.exists()]
        return finished, len(paths) - len(finished)

    def _path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"

    def _failure(self, key: str) -> Path:
        return self.folder / "failed" / f"{key}.txt"

    @staticmethod
    def _write(path: Path, content: dict[str, Any]) -> None:
        write_bytes(path, json.dumps({"format": FORMAT, "version": __version__} | content).encode())

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is damaged; run the benchmark again to replace it") from error
        check_format(path, content, FORMAT)
        return content


def episode_rows(results: list[dict[str, Any]]) -> pd.DataFrame:
    """A row for each run and episode. Timings are left out, so the table repeats exactly."""
    tables = [
        pd.DataFrame(
            {name: result["run"][name] for name in _IDENTITY}
            | result["about"]
            | result["episodes"]
            | {
                "data_hash": result["run"]["data_hash"],
                "version": result["version"],
                "run": result["key"],
            }
        )
        for result in results
    ]
    return pd.concat(tables, ignore_index=True)
