"""A benchmark's folder: a file for each finished run, and the list of the experiment's runs."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rankgym import __version__
from rankgym._core.files import check_format, write_bytes
from rankgym.evaluation.benchmark.code import file_hash
from rankgym.evaluation.table_files import as_csv

FORMAT = 1
_INDEX = "experiment.json"
_IDENTITY = ("task", "cost", "policy", "seed")
_LATER = ("task_id", "track")  # Older runs lack these.


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self.index, self.table = folder, folder / _INDEX, folder / "results.csv"

    def begin(self, keys: list[str], outdated: list[str]) -> None:
        """Record which runs make up the experiment. Runs of other settings stay, unused."""
        for key in outdated:
            self._path(key).unlink(missing_ok=True)
        self._write(self.index, {"runs": keys})

    def has(self, key: str) -> bool:
        """Whether the run is stored, and the files that it noted are still as they were."""
        try:
            result = self._read(self._path(key))
        except (OSError, ValueError):
            return False
        noted = result.get("modules", {}).items()
        return "episodes" in result and all(file_hash(Path(file)) == was for file, was in noted)

    def wrote(self, path: Path) -> bool:
        """Whether `path` is this folder's index, or just the table that its runs give."""
        if path == self.index:
            try:
                content = json.loads(path.read_bytes())
            except ValueError:
                return any(self.folder.glob(f"runs/{'[0-9a-f]' * 20}.json"))  # It is damaged.
            ours = isinstance(content, dict) and set(content) == {"format", "version", "runs"}
            return ours and content["format"] == FORMAT
        if path == self.table:
            with suppress(OSError, ValueError, KeyError):
                keys = pd.read_csv(path, usecols=["run"], dtype=str)["run"].unique()
                runs = [self._read(self._path(key)) | {"key": key} for key in keys]
                return path.read_bytes() == as_csv(episode_rows(runs)).encode()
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
        if not self.index.is_file():
            raise FileNotFoundError(
                f"{self.folder} is not a benchmark's folder: it has no {_INDEX}"
            )
        paths = [self._path(key) for key in self._read(self.index)["runs"]]
        finished = [self._read(path) | {"key": path.stem} for path in paths if path.exists()]
        return list(map(_upgraded, finished)), len(paths) - len(finished)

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


def _upgraded(result: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 did not mark the oracle, and scored on dev what had learned from it."""
    kind, about = result["run"]["kind"], result["about"]
    if "is_oracle" not in about:
        about["is_oracle"] = kind in ("oracle", "rankgym.controllers.oracle:Oracle")
        if ":" in kind or "use_dev=True" in about["params"]:
            result["dev_regret"] = None
    return result


def episode_rows(results: list[dict[str, Any]]) -> pd.DataFrame:
    """A row for each run and episode. Timings are left out, so the table repeats exactly."""
    tables = [
        pd.DataFrame(
            {name: result["run"][name] for name in _IDENTITY}
            | result["about"]
            | result["episodes"]
            | {name: result["run"][name] for name in _LATER if name in result["run"]}
            | {
                "data_hash": result["run"]["data_hash"],
                "version": result["version"],
                "run": result["key"],
            }
        )
        for result in results
    ]
    return pd.concat(tables, ignore_index=True)
