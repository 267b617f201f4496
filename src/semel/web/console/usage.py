"""Limits and budgets, with what is used of each."""

from __future__ import annotations

from semel.operations import usage
from semel.web.console.rendering import Page, Visit


async def page(visit: Visit) -> Page:
    limits = await usage.limits(visit.engine)
    for limit in limits:
        starts, _, period = (limit["rate"] or "0/0s").partition("/")
        limit |= {"most_starts": int(starts), "seconds": float(period.removesuffix("s"))}
    facts = {"limits": limits, "budgets": await usage.budgets(visit.engine)}
    return Page("usage.html", "Limits and budgets", facts)
