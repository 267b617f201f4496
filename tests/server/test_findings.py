import semel


async def test_findings_are_listed_counted_and_dismissed(api, shop):
    paid = await api.settled("payout", "k", {"account": "a", "cents": 5})
    lines = [semel.Line(paid["token"], cents=6), semel.Line("<b>Rent"), semel.Line("Fees")]
    await shop.payout.settle(lines, apply=True, name="june")

    first = (await api.http.get("/api/findings?limit=2", headers=api.as_("viewer"))).json()
    rest = (await api.http.get("/api/findings", params={"cursor": first["nextCursor"]})).json()
    kinds = [finding["kind"] for finding in first["findings"] + rest["findings"]]
    assert (kinds, rest["nextCursor"]) == (["differs", "unknown", "unknown"], None)
    assert (first["findings"][0]["command"], first["findings"][0]["key"]) == (paid["id"], "k")
    gauge = 'semel_statement_findings{action="payout",app="shop",kind="differs"} '
    assert f"{gauge}1.0" in (await api.http.get("/metrics")).text

    path = f"/api/findings/{first['findings'][0]['id']}/dismiss"
    assert (await api.http.post(path, json={}, headers=api.as_("caller"))).status_code == 403
    once, again = [(await api.http.post(path, json={"note": "a fee"})).json() for _ in range(2)]
    assert (once, once["dismissedBy"]) == (again, "the operator")
    assert (await api.http.get("/api/findings?kind=differs")).json()["findings"] == []
    assert f"{gauge}0.0" in (await api.http.get("/metrics")).text
    assert (await api.http.post("/api/findings/x/dismiss", json={})).status_code == 404


async def test_the_client_lists_commands_by_time_and_token(api):
    paid = await api.settled("payout", "k", {"account": "a", "cents": 5})
    async with semel.Client(api.url, token=api.tokens["viewer"]) as client:
        (found,) = await client.list(token=paid["token"].upper())
        assert found.id == paid["id"]
        assert await client.list(until=found.created_at.replace(microsecond=0)) == []
        assert len(await client.list(since=found.created_at.replace(microsecond=0))) == 1
