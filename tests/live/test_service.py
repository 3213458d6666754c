import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from logs import log_env

import rankgym
from rankgym import controllers

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("options", [[], ["--preload"]])
def test_the_example_serves_from_several_workers_and_loses_no_count(database, options):
    pytest.importorskip("gunicorn")
    controllers.make("myopic", log_env()).save("model.npz")
    listening = socket.create_server(("127.0.0.1", 0))

    def ask(method, path, body=None):
        connection = HTTPConnection(*listening.getsockname(), timeout=300)
        connection.request(method, path, json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)

    command = [sys.executable, "-m", "gunicorn", "--workers", "2", "--timeout", "300", *options]
    command += ["--bind", f"fd://{listening.fileno()}", "--pythonpath", EXAMPLES, "service:app"]
    settings = os.environ | {"MODEL": "model.npz", "LEDGER": database.url}
    with (
        listening,
        subprocess.Popen(command, env=settings, pass_fds=[listening.fileno()]) as server,
    ):
        try:
            candidates = [["a", "s0", 0.5], ["b", "s1", 0.6], ["c", "s3", 0.9]]
            with ThreadPoolExecutor(4) as clients:
                pages = list(clients.map(lambda _: ask("POST", "/rank", candidates)[1], range(60)))
            assert ask("POST", "/rank", [["a", "s0", "high"]])[0] == 400
            assert set(ask("GET", "/status")[1]) == {"s0", "s1"}
        finally:
            server.terminate()
    counted = [sum(1 / (page["items"].index(item) + 1) for page in pages) for item in "ab"]
    with rankgym.load_controller("model.npz", ledger=database.url) as ranker:
        days = {page["ticket"].split("/")[0] for page in pages}  # Midnight may pass.
        assert list(sum(ranker.status(period=day)["exposure"] for day in days)) == pytest.approx(
            counted
        )
