"""Amounts of a budget. They are added as written, so that three times 0.1 fits a cap of 0.3."""

from collections.abc import Iterable
from decimal import Context, Decimal
from functools import reduce

from semel.core.errors import InvalidInput

Amount = float | Decimal
_LARGEST = Decimal("1e100")  # so that no sum of costs overflows a float
# With digits for the largest amount and the smallest float at once, no sum is rounded.
_EXACT = Context(prec=500)


def checked_amount(value: object, what: str) -> Decimal:
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    amount = exact(value) if is_number else None  # type: ignore[arg-type]
    if amount is None or not amount.is_finite() or amount < 0:
        raise InvalidInput(f"{what} must be a number, zero or more, not {value!r:.80}")
    if amount > _LARGEST:
        raise InvalidInput(f"{what} is over the limit of {float(_LARGEST):g}")
    return amount


def exact(amount: Amount | str) -> Decimal:
    return _EXACT.create_decimal(float.__repr__(amount) if isinstance(amount, float) else amount)


def total(amounts: Iterable[Amount | str]) -> Decimal:
    return reduce(_EXACT.add, map(exact, amounts), Decimal(0))


def less(amount: Amount | str, taken: Amount | str) -> Decimal:
    return _EXACT.subtract(exact(amount), exact(taken))


def plain(amount: Amount | str) -> float:
    """As an `int` or a `float`, to show to people or to write as JSON."""
    number = exact(amount)
    return int(number) if number == int(number) else float(number)
