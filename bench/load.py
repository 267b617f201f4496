"""The load that every contender gets: callers that each wait for their result, and check it."""

import asyncio
import itertools
import random
import statistics
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

CALLERS = 64
BATCH = 100
STEPS = 10  # of a workflow
WARM_UP_SECONDS = 0.2
POLL_SECONDS = 0.01  # for the peers that poll

Call = Callable[[int], object]
AsyncCall = Callable[[int], Awaitable[object]]
Numbers = Iterator[int]


def key(number: int) -> str:
    return f"invoice-{number}"


def repeats(numbers: Numbers) -> Numbers:
    """Endlessly, the numbers that a count from 0 has already given."""
    return itertools.cycle(range(next(numbers)))


def _check(number: int, result: object) -> None:
    if result != number:
        raise AssertionError(f"command {number} gave {result!r}")


def _pauses(longest: float) -> Iterator[float]:
    """A caller that never paused would fall into step with a polling worker."""
    chance = random.Random(0)
    while True:
        yield chance.uniform(0, longest)


async def per_second(call: AsyncCall, numbers: Numbers, seconds: float) -> float:
    async def caller() -> int:
        done = 0
        while time.perf_counter() < began + seconds:
            _check(number := next(numbers), await call(number))
            done += 1
        return done

    began = time.perf_counter()
    counts = await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return sum(counts) / (time.perf_counter() - began)


def per_second_in_threads(call: Call, numbers: Numbers, seconds: float) -> float:
    """Counts the calls that end in a window, which opens once the threads are in their stride.

    These calls are slow, so the first to start and the last to end would each drag the rate well
    below the steady one.
    """

    def caller(_: int) -> int:
        done = 0
        while time.perf_counter() < closes_at:
            _check(number := next(numbers), call(number))
            done += opens_at <= time.perf_counter() < closes_at
        return done

    opens_at = time.perf_counter() + seconds / 3
    closes_at = opens_at + seconds
    with ThreadPoolExecutor(CALLERS) as threads:
        return max(1, sum(threads.map(caller, range(CALLERS)))) / seconds


def counted_in_threads(
    call: Call, numbers: Numbers, seconds: float, count: Callable[[], int]
) -> float:
    """As `per_second_in_threads`, but the rate at which the calls raise a count."""

    def caller() -> None:
        while not closed.is_set():
            _check(number := next(numbers), call(number))

    closed = threading.Event()
    with ThreadPoolExecutor(CALLERS) as threads:
        callers = [threads.submit(caller) for _ in range(CALLERS)]
        time.sleep(seconds / 2)
        before, began = count(), time.perf_counter()
        time.sleep(seconds)
        rate = max(1, count() - before) / (time.perf_counter() - began)
        closed.set()
    for each in callers:
        each.result()
    return rate


async def median_ms(call: AsyncCall, numbers: Numbers, seconds: float, pause: float = 0) -> float:
    times: list[float] = []
    ends_at, pauses = time.perf_counter() + seconds, _pauses(pause)
    while (began := time.perf_counter()) < ends_at or not times:
        _check(number := next(numbers), await call(number))
        times.append(time.perf_counter() - began)
        if pause:
            await asyncio.sleep(next(pauses))
    return statistics.median(times) * 1000


def median_ms_blocking(call: Call, numbers: Numbers, seconds: float, pause: float = 0) -> float:
    times: list[float] = []
    ends_at, pauses = time.perf_counter() + seconds, _pauses(pause)
    while (began := time.perf_counter()) < ends_at or not times:
        _check(number := next(numbers), call(number))
        times.append(time.perf_counter() - began)
        if pause:
            time.sleep(next(pauses))
    return statistics.median(times) * 1000
