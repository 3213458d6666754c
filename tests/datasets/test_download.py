import hashlib
import io
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rankgym import __version__
from rankgym.datasets.downloads import Archive
from rankgym.datasets.real import kuairec, lastfm, tv_audience
from rankgym.tasks.build import build_task

ARRAYS = dict(
    zip(("train", "dev", "test"), np.random.default_rng(0).random((3, 48, 20)), strict=True)
)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def tv_zip(arrays=ARRAYS):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"zf_tv/{name}.npy", npy(array))
    return file.getvalue()


@pytest.fixture
def server(monkeypatch):
    """A loopback host for the TV archive, which sends `body` under the whole archive's length."""
    whole = tv_zip()
    host = SimpleNamespace(body=whole, whole=whole, requests=0, status=200)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.requests += 1
            host.agent = self.headers["User-Agent"]
            self.send_response(host.status)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(host.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/zf_tv.zip"
        host.archive = Archive("zf_tv.zip", url, hashlib.sha256(whole).hexdigest())
        monkeypatch.setattr(tv_audience, "ARCHIVE", host.archive)
        yield host
        http.shutdown()


def test_fetch_downloads_once_and_the_prepared_arrays_outlive_the_archive(server, cli):
    status, _, progress = cli("fetch", "TvAudience")
    assert (status, "100%" in progress) == (0, True)
    Path("cache/zf_tv.zip").unlink()
    assert (build_task(task="TvAudience").splits["dev"] == ARRAYS["dev"]).all()
    assert server.requests == 1


@pytest.mark.parametrize("damage", [lambda body: body[:1000], lambda body: body[::-1]])
def test_an_interrupted_or_corrupt_download_leaves_no_bad_cache(server, damage):
    server.body = damage(server.whole)
    with pytest.raises(OSError, match="could not download"):
        tv_audience.load()
    assert [path.name for path in Path("cache").iterdir() if path.suffix != ".lock"] == []
    server.body = server.whole
    assert (tv_audience.load().splits["test"].scores == ARRAYS["test"].ravel()).all()


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_download_names_us_and_a_refusal_shows_its_status(server, cli, status):
    server.status = status
    assert f"(HTTP {status} " in cli("fetch", "TvAudience")[2]
    assert server.agent == f"rankgym/{__version__}"


def test_eight_processes_on_a_cold_cache_share_one_download(server):
    program = f"""
from rankgym.datasets.real import tv_audience
from rankgym.datasets.downloads import Archive
tv_audience.ARCHIVE = {server.archive!r}
print(tv_audience.load().splits["test"].scores.sum())
"""
    workers = [
        subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in range(8)
    ]
    assert [float(worker.communicate()[0]) for worker in workers] == [ARRAYS["test"].sum()] * 8
    assert server.requests == 1


def test_a_damaged_or_outdated_cache_is_prepared_again(server):
    tv_audience.load()
    next(Path("cache").glob("*.npz")).write_bytes(b"PK\x03\x04 half")
    assert (tv_audience.load().splits["test"].scores == ARRAYS["test"].ravel()).all()
    Path("cache/zf_tv.zip").write_bytes(tv_zip(ARRAYS | {"test": np.ones((3, 20))}))
    assert len(tv_audience.load().splits["test"]) == 3
    assert server.requests == 1


def test_without_a_network_the_error_says_what_to_do():
    with pytest.raises(OSError, match=r"save it as .*cache.KuaiRec\.zip, or use KuaiRecSim"):
        build_task(task="KuaiRec")


def test_lastfm_is_a_plain_tar_with_a_marker_for_unavailable_items():
    marked = np.where(ARRAYS["test"] < 0.03, np.finfo(np.float32).min, ARRAYS["test"])
    with tarfile.open(lastfm.ARCHIVE.name, "w") as archive:
        for name, array in (ARRAYS | {"test": marked}).items():
            entry = tarfile.TarInfo(f"movie_len_top_10/{name}.npy")
            entry.size = len(npy(array))
            archive.addfile(entry, io.BytesIO(npy(array)))
    task = build_task(task="LastFM", data=lastfm.ARCHIVE.name)
    assert (np.isinf(task.splits["test"]) == (ARRAYS["test"] < 0.03)).all()


def test_kuairec_is_prepared_as_in_the_paper():
    rng = np.random.default_rng(0)
    users, videos, ratios = (
        rng.permutation(100)[:10],
        [30, 4, 100, 7, 9, 55],
        rng.random((10, 6)) * 3,
    )
    rows = [
        (user, video, 1, 1, "", "", "", ratios[row, column])
        for row, user in enumerate(users)
        for column, video in enumerate(videos)
        if (row, video) != (3, 7)
    ]
    columns = "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio"
    with zipfile.ZipFile("KuaiRec.zip", "w") as archive:
        text = pd.DataFrame(rows, columns=columns.split(",")).to_csv(index=False)
        archive.writestr("KuaiRec 2.0/data/small_matrix.csv", text)
    relevance = np.minimum(ratios[:, [1, 4, 0, 5]] / 2, 1)
    first, second = (
        np.random.RandomState(0).permutation(10),
        np.random.RandomState(0).permutation(8),
    )
    splits = kuairec.load("KuaiRec.zip", n_items=4).splits
    found = {name: split.scores.reshape(-1, 4) for name, split in splits.items()}
    assert found["test"] == pytest.approx(relevance[first[:2]])
    assert found["dev"] == pytest.approx(relevance[first[2:][second[:2]]])
    assert found["train"] == pytest.approx(relevance[first[2:][second[2:]]])
    Path("broken.zip").write_bytes(Path("KuaiRec.zip").read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        kuairec.load("broken.zip")
