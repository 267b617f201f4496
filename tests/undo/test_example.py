"""examples/checkout.py, killed at every point, with the effects counted in its books."""

import base64
import json
import runpy
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from semel.testing import crash_test
from tests.server.conftest import served  # noqa: F401

EXAMPLE = str(Path(__file__).parents[2] / "examples/checkout.py")
SECRET = "whsec_" + base64.b64encode(b"only for this test").decode()
ORDER = {"order": "7", "cents": 5000}


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    return SimpleNamespace(**runpy.run_path(EXAMPLE))


def booked():
    books = Path("books.csv")
    return [line.split(",")[1] for line in books.read_text().splitlines()] if books.exists() else []


@pytest.mark.parametrize(
    ("signals", "ending"), [({"paid": {"cleared": True}}, ["ship"]), ({}, ["refund", "release"])]
)
async def test_it_survives_a_kill_at_any_point(example, signals, ending):
    runs = []

    def reset():
        runs.append(booked())
        Path("books.csv").unlink(missing_ok=True)

    report = await crash_test(
        example.checkout,
        ORDER,
        effects=lambda: Counter(booked()),
        reset=reset,
        signals=signals,
        lost_reply=[TimeoutError],
    )
    assert not report.in_doubt
    assert runs[1] == ["reserve", "charge", *ending]
    # While a refund is in doubt the release goes on, so after a fault their order may differ.
    assert [sorted(run) for run in (*runs[2:], booked())] == [sorted(runs[1])] * (
        len(report.points) + 1
    )
    assert any("semel.undo:charge" in point for point in report.points) == (not signals)


async def test_a_signed_webhook_lets_it_ship(example, served):  # noqa: F811
    body = json.dumps({"type": "payment.cleared", "data": {"checkout": "order-7"}})
    now = datetime.now(UTC)
    headers = {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(SECRET).sign("msg_1", now, body),
    }
    async with served(example.app) as api:
        order = await example.checkout.once("order-7").submit(**ORDER)
        assert (await api.http.post("/inbox/payments", content=body, headers=headers)).is_success
        assert (await example.app.wait(order.id, timeout=30)).state == "succeeded"
    assert booked() == ["reserve", "charge", "ship"]
