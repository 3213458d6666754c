"""The readers."""

import itertools
import zipfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from timing import Row, python, seconds

from rankgym.datasets.real import kuairec

PEAK = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def peak_memory(program):
    return 1024 * int(python("-c", program + PEAK)().stdout.split()[-1])


def write_kuairec(path):
    """An archive with the real one's rows, columns and gaps."""
    import pyarrow as pa
    from pyarrow import csv

    rng = np.random.default_rng(0)
    users, videos = np.divmod(np.arange(1411 * 3327), 3327)
    gaps = rng.choice(np.flatnonzero(videos % 3 == 0), 17_827, replace=False)
    users, videos = np.delete(users, gaps), np.delete(videos, gaps)
    played, length = rng.integers(1000, 30_000, (2, len(users)))
    stamps = rng.integers(1_593_900_000_000, 1_599_300_000_000, len(users))
    log = {
        "user_id": 5 * users,
        "video_id": 3 * videos,
        "play_duration": played,
        "video_duration": length,
    }
    log |= {"time": stamps.astype("datetime64[ms]"), "date": ["20200705.0"] * len(users)}
    log |= {"timestamp": stamps / 1000, "watch_ratio": played / length}
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("KuaiRec 2.0/data/small_matrix.csv", "w") as file,
    ):
        csv.write_csv(pa.table(log), file, csv.WriteOptions(quoting_style="none"))


def reading():
    """Reading data, through `gym.make`"""
    write_kuairec("KuaiRec.zip")

    def three_columns():
        with zipfile.ZipFile("KuaiRec.zip") as archive, archive.open(archive.namelist()[0]) as file:
            pd.read_csv(file, usecols=["user_id", "video_id", "watch_ratio"])

    ours, peer = seconds(partial(kuairec.prepare, Path("KuaiRec.zip")), three_columns)
    yield Row(
        "Preparing KuaiRec (generated, real size)", ours, "pandas, three columns", peer, 1 / 1.5
    )
    program = (
        "import gymnasium; gymnasium.make('rankgym:RankConstraint-KuaiRec-v0', data='KuaiRec.zip')"
    )
    yield Row("Preparing KuaiRec, peak memory", peak_memory(program), "the limit", 1e9, 1, "B")

    for rows in (2_000, 20_000):
        wide = pd.DataFrame(np.random.default_rng(0).random((rows, 200)).round(6)).add_prefix("i")
        long = (
            wide.rename_axis("user").reset_index().melt("user", var_name="item", value_name="score")
        )
        wide.to_csv("wide.csv", index=False)
        wide.to_csv("semicolons.csv", index=False, sep=";", decimal=",")
        long.to_csv("long.csv", index=False)
        long.to_parquet("long.parquet")
        np.save("wide.npy", wide)
        for name, peer_name, peer in (
            ("wide.csv", "`pd.read_csv`", pd.read_csv),
            ("semicolons.csv", "`pd.read_csv`", partial(pd.read_csv, sep=";", decimal=",")),
            ("long.csv", "`pd.read_csv`, `pivot`", lambda path: pivot(pd.read_csv(path))),
            (
                "long.parquet",
                "`pd.read_parquet`, `pivot`",
                lambda path: pivot(pd.read_parquet(path)),
            ),
            ("wide.npy", "`np.load`", np.load),
        ):
            ours = partial(gym.make, "RankConstraint-v0", data=name, groups=[[0]], targets=1)
            ours, peer = seconds(ours, partial(peer, name))
            goal = 0.5 if (name, rows) == ("wide.csv", 20_000) else None
            yield Row(f"{name}, {rows:,} x 200", ours, peer_name, peer, goal)
        idle = "import gymnasium, rankgym.datasets.tables.long"
        idle += "; gymnasium.make('RankConstraint-EarlyLate-v0')"
        read = "; gymnasium.make('RankConstraint-v0', data='long.csv', groups=[[0]], targets=1)"
        extra = peak_memory(idle + read) - peak_memory(idle)
        yield Row(
            f"long.csv, {rows:,} x 200, memory",
            extra,
            "the file",
            Path("long.csv").stat().st_size,
            unit="B",
        )


def write_log(path, text_ids, shuffled, requests=50_000, items=200_000, sellers=2_000):
    """A marketplace's log over 50 days, with 200 candidates in each request."""
    import pyarrow as pa
    from pyarrow import parquet

    rng = np.random.default_rng(0)
    shelf = items // 200  # One candidate from each shelf, so that none stands twice.
    item = (rng.integers(0, shelf, (requests, 200)) + shelf * np.arange(200)).ravel()
    request = np.repeat(np.arange(requests), 200)
    if shuffled:
        order = rng.permutation(len(item))
        item, request = item[order], request[order]
    times = np.datetime64("2025-01-06", "s") + np.sort(rng.integers(0, 50 * 86_400, requests))
    logits = rng.normal(-1.5, 0.5, items)[item] + rng.normal(0, 0.6, len(item))
    seller = rng.integers(0, sellers, items)[item]
    log = {"request_id": request, "item_id": item, "seller_id": seller}
    if text_ids:
        for name, codes in log.items():
            log[name] = pa.array(f"{name[0]}{n}" for n in range(codes.max() + 1)).take(codes)
    log |= {"timestamp": times[request], "score": 1 / (1 + np.exp(-logits))}
    parquet.write_table(pa.table(log), path)


def logs():
    """Loading a Parquet log of 10M rows, 200,000 items and 2,000 sellers, through `gym.make`"""
    keywords = {"data": "log.parquet", "groups": "seller_id", "period": "day", "cutoff": 20}
    keywords |= {"exposure": "impressions", "targets": 5}

    def read_and_sort():
        pd.read_parquet("log.parquet").sort_values(["timestamp", "request_id"])

    for text_ids, shuffled in itertools.product((False, True), repeat=2):
        write_log("log.parquet", text_ids, shuffled)
        what = f"{'Text' if text_ids else 'Integer'} ids, {'shuffled' if shuffled else 'in order'}"
        ours, peer = seconds(partial(gym.make, "RankConstraint-v0", **keywords), read_and_sort)
        yield Row(what, ours, "pandas, reading and sorting", peer, 1 / 5)
        program = f"import gymnasium; gymnasium.make('rankgym:RankConstraint-v0', **{keywords})"
        yield Row(f"{what}, peak memory", peak_memory(program), "the limit", 2e9, 1, "B")


def pivot(log):
    return log.pivot(index="user", columns="item", values="score")
