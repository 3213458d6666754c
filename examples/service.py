"""A ranking service with several workers and one ledger.

    MODEL=ranker.npz gunicorn --workers 4 --bind 127.0.0.1:8000 service:app

`POST /rank` takes a list of `[item, seller, score]`, and gives the page. `GET /status` gives today.
"""

import json
import os

import rankgym

ledger = os.environ.get("LEDGER", "sqlite:///ledger.db")
ranker = rankgym.load_controller(os.environ["MODEL"], ledger=ledger)  # It closes as Python exits.


def rank(candidates):
    scores = {item: score for item, _, score in candidates}
    sellers = {item: seller for item, seller, _ in candidates}
    page = ranker.rank(scores, groups=sellers)
    return json.dumps({"items": page.tolist(), "ticket": page.ticket})


def answer(request):
    match request["REQUEST_METHOD"], request["PATH_INFO"]:
        case "POST", "/rank":
            body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            try:
                return "200 OK", rank(json.loads(body))
            except (ValueError, TypeError) as error:
                return "400 Bad Request", json.dumps({"error": str(error)})
        case "GET", "/status":
            return "200 OK", ranker.status().to_json(orient="index", date_format="iso")
    return "404 Not Found", "{}"


def app(request, start_response):
    status, text = answer(request)
    start_response(status, [("Content-Type", "application/json")])
    return [text.encode()]
