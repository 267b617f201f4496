import json

import pytest
from click.testing import CliRunner

from semel.cli import main
from semel.inbox import signing
from tests.support.servers import free_port


@pytest.fixture
def peer(url, tmp_path):
    (tmp_path / "peer_app.py").write_text("import semel\napp = semel.App('shop')\n")

    def run(*words, status=0):
        result = CliRunner().invoke(main, ["peer", *words, "--url", url], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    run.init = lambda: run("init", str(tmp_path / "peer_app.py")).stdout.strip()
    return run


def listed(peer):
    rows = map(json.loads, peer("list", "--json").stdout.splitlines())
    return [(row["name"], row["state"], row["epoch"], row["unsent"]) for row in rows]


def test_a_machines_life(peer):
    own, (_, other) = peer.init(), signing.new_keys()
    assert peer.init() == own
    peer("add", "b", f"http://127.0.0.1:{free_port()}/", other)
    assert "b will be told" in peer("promote").stderr
    assert listed(peer) == [("(this machine)", "receiving", 1, None), ("b", "trusted", 0, 1)]
    assert "1 markers for b" in peer("demote", "--wait", "0", status=3).stderr
    assert "cancelled 1 markers" in peer("revoke", "b").stdout
    peer("demote")
    assert listed(peer) == [("(this machine)", "standby", 1, None), ("b", "revoked", 0, 0)]
    assert own in peer("list").stdout


@pytest.mark.no_ledger
def test_mistakes_are_named(peer):
    address, (_, other) = "http://127.0.0.1:8000", signing.new_keys()
    assert "no ledger" in peer("list", status=2).stderr
    own = peer.init()
    peer("add", "b", address, other)
    for words, cause in [
        (("add", "c", address, own), "own key"),
        (("add", "c", address, other), "already has that key"),
        (("add", "c", address, other[:-1]), "43 characters"),
        (("add", "c d", address, other), "a peer's name"),
        (("add", "b", "127.0.0.1:8000", other), "URL of its server"),
        (("add", "b", "http://u:hunter2@127.0.0.1", other), "no password"),
        (("add", "b", "http://127.0.0.1:99999", other), "URL of its server"),
        (("failover", "soon"), "AFTER must be"),
        (("failover", "0.5s"), "from 1 s to a day"),
        (("history", "yes"), "'on', 'off'"),
        (("revoke", "c"), "this machine has: b"),
    ]:
        said = peer(*words, status=2).stderr
        assert cause in said and "hunter2" not in said


def test_the_options_are_off_until_they_are_set(peer):
    def options():
        own = json.loads(peer("list", "--json").stdout.splitlines()[0])
        return own["failoverSeconds"], own["sharesHistory"]

    peer.init()
    assert options() == (None, False)
    peer("failover", "2m")
    peer("history", "on")
    assert options() == (120, True)
    assert "promotes itself" in peer("list").stdout and "failover off" in peer("demote").stdout
    peer("failover", "off")
    assert options() == (None, True)
