import os
import socket
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import pytest
from films import draw_ratings, write_movielens
from hypothesis import HealthCheck, settings

from rankgym import cli as commands
from rankgym.catalog import TASKS, env_id

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def refusing_url():
    """A port that the tests hold and never listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, refusing_url):
    """Each test has an empty cache and working folder, and no way to the real hosts."""
    monkeypatch.setenv("RANKGYM_DATA", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for module in ("kuairec", "tv_audience", "lastfm", "movielens"):
        source = import_module(f"rankgym.datasets.real.{module}")
        closed = type(source.ARCHIVE)(source.ARCHIVE.name, refusing_url, "0" * 64)
        monkeypatch.setattr(source, "ARCHIVE", closed)


REAL_DATA = os.environ.get("RANKGYM_TEST_DATA") and Path(os.environ["RANKGYM_TEST_DATA"]).resolve()


@pytest.fixture
def real_data():
    if not REAL_DATA or not REAL_DATA.is_dir():
        pytest.skip("set RANKGYM_TEST_DATA to the folder of real data")
    return REAL_DATA


MOVIELENS = os.environ.get("RANKGYM_TEST_MOVIELENS")
MOVIELENS = MOVIELENS and Path(MOVIELENS).resolve()


@pytest.fixture
def real_movielens():
    if not MOVIELENS:
        pytest.skip("set RANKGYM_TEST_MOVIELENS to the folder ml-100k")
    return MOVIELENS


@pytest.fixture
def cli(capsys):
    """Run a command line in this process: `status, out, err = cli("tasks")`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            commands.run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        err = "".join(line for line in err.splitlines(True) if "compiling" not in line)
        return exit_.value.code or 0, out, err

    return run


FILES = {
    "KuaiRec": "kuairec_excerpt",
    "TvAudience": "zf_tv.zip",
    "LastFM": "lastfm_len_top_10.tar.gz",
}


@pytest.fixture(params=TASKS)
def make_named(request):
    """`gym.make` for each named task in turn; the largest is cut down."""
    name = request.param
    given = {"n_items": 60, "users": 200, "horizon": 30} if name == "Marketplace" else {}
    if name == "MovieLens":
        given["data"] = write_movielens("ml-100k", draw_ratings())
    if name in FILES:
        given["data"] = str(request.getfixturevalue("real_data") / FILES[name])
    return lambda **options: gym.make(env_id(name), **given, **options)
