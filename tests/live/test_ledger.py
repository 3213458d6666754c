import logging
import multiprocessing
import os
import pickle
import shutil
import signal
import sqlite3
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import day_of, log_env, random_log, replay

import rankgym
from rankgym import controllers
from rankgym.live import sharing
from rankgym.live.ledger import Ledger, LedgerError

SCORES = {"a": 0.9, "b": 0.8, "c": 0.5, "d": 0.1}
SELLERS = {"a": "s0", "b": "s1", "c": "s3", "d": "s2"}
NOON, NEXT_NOON = "2025-01-01T12:00", "2025-01-02T12:00"
FORMATS = Path(__file__).parents[1] / "formats"
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")


@pytest.fixture
def worker(database):
    """Loads one more ranker on the same ledger. Each is closed at the end."""
    controllers.make("unconstrained", log_env()).save("model.npz")
    opened = []

    def load(path="model.npz"):
        opened.append(rankgym.load_controller(path, ledger=database.url))
        return opened[-1]

    yield load
    for ranker in opened:
        ranker.close()


def exposure(ranker, period=NOON):
    return ranker.status(period=period)["exposure"].to_dict()


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def in_processes(count, work):
    processes = [
        multiprocessing.get_context("fork").Process(target=work, args=[index])
        for index in range(count)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_counts_outlive_a_worker_and_its_model(worker):
    with worker() as first:
        first.rank(SCORES, SELLERS, time=NOON)
    refitted = log_env(share={"s1": 0.3}, targets={"s3": 2})
    controllers.make("unconstrained", refitted).save("refitted.npz")
    second = worker("refitted.npz")
    second.rank(SCORES, SELLERS, time=NOON)
    assert exposure(second) == pytest.approx({"s1": 1, "s3": 1 / 3, "s0": 2})
    assert second.step == 2


@forks
@pytest.mark.parametrize("new_model_at_noon", [False, True])
def test_four_processes_share_the_targets_and_their_books_are_exact(worker, new_model_at_noon):
    log = random_log(days=12, requests=(400, 420))
    day = day_of(log, pd.Timestamp("2024-03-12", tz="UTC"))
    requests = [request for _, request in day.groupby("request_id", sort=False)]
    controllers.make("lookahead", log_env(log, targets={"s0": 170, "s1": 170})).save("paced.npz")
    refitted = log_env(log[log["time"] > "2024-03-02"], targets={"s1": 170, "s0": 170})
    controllers.make("lookahead", refitted).save("refitted.npz")
    controllers.make("unconstrained", log_env(log)).save("sort.npz")
    ideal, _ = replay(rankgym.load_controller("sort.npz"), day)
    alone, _ = replay(rankgym.load_controller("paced.npz"), day)
    turns = [multiprocessing.get_context("fork").Semaphore(index == 0) for index in range(4)]

    def serve(index):
        results, half = [], len(requests) // 8 * 4
        afternoon = "refitted.npz" if new_model_at_noon else "paced.npz"
        for model, own in (("paced.npz", requests[:half]), (afternoon, requests[half:])):
            with worker(model) as ranker:
                for request in own[index::4]:
                    assert turns[index].acquire(timeout=120)
                    results.append(replay(ranker, request))
                    turns[(index + 1) % 4].release()
        pd.to_pickle(results, f"{index}.pkl")

    assert in_processes(4, serve) == [0] * 4
    utilities, places = zip(*(r for i in range(4) for r in pd.read_pickle(f"{i}.pkl")), strict=True)
    places = pd.concat(places)
    counted = (1 / places["position"]).groupby(places["seller"]).sum()[["s0", "s1"]]
    assert exposure(worker("paced.npz"), "2024-03-12") == pytest.approx(counted.to_dict(), 1e-12)
    assert counted.min() > 169
    assert ideal - sum(utilities) <= 1.15 * (ideal - alone)


@forks
def test_what_was_counted_before_a_fork_counts_once(worker):
    parent = worker()
    parent.rank(SCORES, SELLERS, time=NOON)

    def serve(_):
        parent.rank(SCORES, SELLERS, time=NOON)
        parent.close()

    assert in_processes(3, serve) == [0] * 3
    assert exposure(parent)["s0"] == 4


@forks
def test_a_killed_worker_keeps_what_it_counted_a_moment_ago(worker):
    def serve(_):
        ranker, watcher = worker(), worker()
        for _ in range(7):
            ranker.rank(SCORES, SELLERS)
        wait_for(lambda: watcher.status()["exposure"]["s0"] == 7)
        os.kill(os.getpid(), signal.SIGKILL)

    assert in_processes(1, serve) == [-signal.SIGKILL]
    assert worker().status()["exposure"]["s0"] == 7


def test_ranking_goes_on_while_the_database_is_down(worker, database, caplog):
    ranker, watcher = worker(), worker()
    ranker.rank(SCORES, SELLERS)
    with database.down(), caplog.at_level(logging.WARNING, "rankgym.live"):
        page = ranker.rank(SCORES, SELLERS)
        wait_for(lambda: "Ranking goes on" in caplog.text)
        ranker.correct(SCORES, page, shown=["b", "a"], groups=SELLERS)
        assert list(ranker.rank(SCORES, SELLERS)) == ["a", "b", "c"]
    wait_for(lambda: watcher.status()["exposure"]["s0"] == 2.5)
    ranker.close()
    assert list(watcher.status()["exposure"]) == [2.5, 2]


def test_a_correction_counts_once_in_its_own_period_whoever_gets_it(worker):
    first, second = worker(), worker()
    page = first.rank(SCORES, SELLERS, time=NOON)
    first.rank(SCORES, SELLERS, time=NEXT_NOON)
    for ranker in (second, first, second):
        ranker.correct(SCORES, page.tolist(), ["b"], SELLERS, ticket=page.ticket)
    first.close()
    second.close()
    assert exposure(worker()) == {"s0": 0, "s1": 1}
    assert exposure(worker(), NEXT_NOON) == {"s0": 1, "s1": 0.5}


def test_every_worker_follows_a_change_of_promise(worker):
    first, second = worker(), worker()
    first.rank(SCORES, SELLERS, time=NOON)
    first.set_targets({"s0": 20})
    first.add_promise("s2", target=5)
    first.cancel_promise("s1")
    assert second.status(period=NOON)["target"].to_dict() == {"s0": 6, "s1": 0, "s2": 5}
    assert second.status(period=NEXT_NOON)["target"].to_dict() == {"s0": 20, "s1": 0, "s2": 5}
    for minute in pd.date_range("2025-01-01T12:01", "2025-01-01T23:59", periods=100):
        second.rank(SCORES, SELLERS, time=minute)
    assert 5 <= exposure(second)["s2"] < 7


@pytest.mark.parametrize(
    "name", ["x'); DROP TABLE rankgym_counts; --", "007", "%(a)s :b ?", "東京"]
)
def test_a_groups_name_stays_text(worker, name):
    with worker() as ranker:
        ranker.add_promise(name, target=0.5)
        ranker.rank({"a": 1.0}, {"a": [name]}, time=NOON)
    assert exposure(worker())[name] == 1


def test_a_period_that_began_elsewhere_is_given_its_counts_once(worker):
    for ranker in (worker(), worker()):
        ranker.set_counts({"s0": 4}, requests=9, period=NOON)
    ranker.rank(SCORES, SELLERS, time=NOON)
    assert (exposure(ranker)["s0"], ranker.step) == (5, 10)


def test_the_counts_of_a_file_of_format_2_move_into_a_ledger_once(worker):
    shutil.copy(FORMATS / "2" / "daily.npz", "daily.npz")
    alone = rankgym.load_controller("daily.npz").status()
    assert alone["exposure"].sum() > 0
    worker("daily.npz")
    shared = worker(shutil.copy("daily.npz", "copy.npz")).status(period=alone["period"].iloc[0])
    assert np.array_equal(shared[["exposure", "target"]], alone[["exposure", "target"]])


def test_the_files_of_two_workers_add_up_and_an_older_copy_takes_nothing_back(worker):
    for folder in ("east", "west"):
        ranker = rankgym.load_controller("model.npz")
        ranker.rank(SCORES, SELLERS, time=NOON)
        ranker.save(f"{folder}/older.npz")
        ranker.rank(SCORES, SELLERS, time=NOON)
        ranker.save(f"{folder}/ranker.npz")
    for path in ("east/older.npz", "east/ranker.npz", "west/ranker.npz", "west/older.npz"):
        last = worker(path)
    assert exposure(last)["s0"] == exposure(worker())["s0"] == 4


def test_a_ledger_of_format_1_opens_whole():
    with closing(sqlite3.connect("ledger.db")) as connection:
        connection.executescript((FORMATS / "ledger-1.sql").read_text())
    controllers.make("unconstrained", log_env()).save("model.npz")
    with rankgym.load_controller("model.npz", ledger="sqlite:///ledger.db") as ranker:
        days = [ranker.status(period=day)[["exposure", "target"]] for day in (NOON, NEXT_NOON)]
    assert days[0].to_numpy().tolist() == [[1, 6], [1.5, pytest.approx(0.85)], [0, 0]]
    assert days[1].to_numpy().tolist() == [[1, 20], [0.5, pytest.approx(0.55)], [0, 5]]


def test_a_click_counts_once_in_its_rankings_period_whoever_gets_it(worker):
    controllers.make("unconstrained", log_env(progress="clicks", targets={"s0": 2})).save("c.npz")
    first, second = worker("c.npz"), worker("c.npz")
    page = pickle.loads(pickle.dumps(first.rank(SCORES, SELLERS, time=NOON)))
    first.rank(SCORES, SELLERS, time=NEXT_NOON)
    for ranker in (second, first, second):
        ranker.click("a", SELLERS, ticket=page)
    first.close()
    assert (exposure(second), exposure(second, NEXT_NOON)) == ({"s0": 1}, {"s0": 0})


def test_a_worker_that_is_never_closed_still_writes_its_counts(worker, database):
    rankgym.load_controller("model.npz", ledger=database.url).rank(SCORES, SELLERS)
    watcher = worker()
    wait_for(lambda: watcher.status()["exposure"]["s0"] == 1)


def test_a_write_whose_answer_was_lost_counts_once(worker, monkeypatch):
    ranker = worker()
    page, whole = ranker.rank(SCORES, SELLERS, time=NOON), Ledger.transaction

    @contextmanager
    def cut_off(ledger):
        with whole(ledger) as connection:
            yield connection
        raise LedgerError("the answer never came")

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "transaction", cut_off)
        ranker.correct(SCORES, page, ["b", "a"], SELLERS)
        with pytest.raises(LedgerError):
            ranker.close()
    ranker.close()
    assert exposure(worker()) == {"s0": 0.5, "s1": 1}


def test_history_outlasts_what_a_worker_keeps_in_memory(worker):
    ranker, days = worker(), pd.date_range(NOON, periods=60)
    pages = [ranker.rank(SCORES, SELLERS, time=day) for day in days]
    for _ in range(2):
        ranker.correct(SCORES, pages[0], groups=SELLERS)
        assert [exposure(ranker, day)["s0"] for day in days] == [0] + [1] * 59


@pytest.mark.parametrize("days", [20, -3])
def test_one_wrong_time_moves_no_promise_to_another_day(worker, days):
    with worker() as ranker:
        for moment in (None, pd.Timestamp.now("UTC") + pd.Timedelta(days=days)):
            ranker.rank(SCORES, SELLERS, time=moment)
    worker().cancel_promise("s0")
    today = pd.Timestamp.now("UTC")
    targets = [
        worker().status(period=today + pd.Timedelta(days=d))["target"]["s0"] for d in (-2, 0)
    ]
    assert targets == [6, 0]


def test_a_correction_with_a_time_and_no_ticket_counts_once_whoever_gets_it(worker):
    first, second = worker(), worker()
    ids = [first.rank(SCORES, SELLERS, time=at).tolist() for at in (NOON, NOON + ":01")][-1]
    for ranker in (first, second):
        ranker.correct(SCORES, ids, groups=SELLERS, time=NOON)
        ranker.close()
    assert exposure(worker())["s0"] == 1


def test_a_restart_does_not_undo_newer_counts_from_elsewhere(worker):
    ranker = rankgym.load_controller("model.npz")
    ranker.set_counts({"s0": 10}, 5, NOON)
    ranker.save("given.npz")
    worker("given.npz").set_counts({"s0": 40}, 4, NOON)
    assert exposure(worker("given.npz"))["s0"] == 40


def test_another_kind_of_promise_needs_the_old_one_cancelled(worker):
    first = worker()
    controllers.make("unconstrained", log_env(targets={"s0": 6, "s1": 9})).save("amounts.npz")
    with pytest.raises(ValueError, match="s1 is promised an amount or a share"):
        worker("amounts.npz")
    first.cancel_promise("s1")
    worker("amounts.npz").set_targets({"s1": 50}, now=True)
    assert first.status()["target"]["s1"] == 50


@forks
def test_a_process_that_ends_without_closing_loses_nothing(worker):
    assert in_processes(1, lambda _: worker().rank(SCORES, SELLERS, time=NOON)) == [0]
    assert exposure(worker())["s0"] == 1


@forks
def test_threads_may_fork_at_once(worker):
    ranker = worker()

    def fork(_):
        ranker.status()
        os.waitpid(os.fork() or os._exit(0), 0)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(fork, range(20)))
    assert len(ranker.rank(SCORES, SELLERS)) == 3


def test_nothing_waits_for_ever_on_a_database_that_does_not_answer(worker, monkeypatch):
    ranker, thawed, whole = worker(), threading.Event(), Ledger.transaction
    monkeypatch.setattr(sharing, "_WAIT_IF_STRICT", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "transaction", lambda ledger: thawed.wait() and whole(ledger))
        for moment in pd.date_range(NOON, periods=10, freq="h"):
            ranker.rank(SCORES, SELLERS, time=moment)
        with pytest.raises(LedgerError, match="does not answer"):
            ranker.close()
    monkeypatch.setattr(sharing, "_WAIT_IF_STRICT", 60)
    thawed.set()
    ranker.close()
    assert exposure(worker())["s0"] == 10


def test_a_ledger_keeps_to_one_kind_of_period(worker):
    worker()
    controllers.make("unconstrained", log_env(period="hour")).save("hourly.npz")
    with pytest.raises(ValueError, match="a ledger of its own"):
        worker("hourly.npz")


@pytest.mark.parametrize(
    "form",
    ["postgresql://u:{}@{}/x", "postgresql://u:a@{}@{}/x", "postgresql://u:a@b/{}@{}/x", "u:{}@{}"],
)
def test_an_error_never_shows_the_password(form, refusing_url):
    pytest.importorskip("psycopg")
    url = form.format("open-" + "sesame", refusing_url.split("/")[2])
    with pytest.raises((OSError, ValueError), match="ledger") as caught:
        rankgym.LiveRanker(controllers.make("unconstrained", log_env()), ledger=url)
    assert "sesame" not in "".join(traceback.format_exception(caught.value))
