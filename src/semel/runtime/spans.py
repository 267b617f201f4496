"""OpenTelemetry spans. A command stores its submitter's context, for whichever worker runs it.

Exceptions are never recorded whole, as their text may hold a secret argument.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from semel.core.attempts import AttemptResult, Outcome
from semel.core.intake import Draft
from semel.core.record import Record
from semel.version import VERSION

log = logging.getLogger("semel")

# Not the program's own propagators: baggage would put whatever it holds in the ledger for ever.
_W3C = TraceContextTextMapPropagator()


class Spans:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self._tracer = provider.get_tracer("semel", VERSION)

    def _start(self, name: str, **options: Any) -> Span:
        try:
            return self._tracer.start_span(name, **options)
        except Exception:  # a program's own sampler or processor must not cost it a command
            log.exception("a span could not be started")
            return trace.INVALID_SPAN

    # The caller's side.

    def calling(
        self, verb: str, app: str, action: str, **about: str | int
    ) -> AbstractContextManager[Span]:
        attributes = _named(app=app, action=action, **about)
        name = f"{verb} {action}"
        return _inside(self._start(name, kind=SpanKind.PRODUCER, attributes=attributes))

    def stamp(self, draft: Draft) -> None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        draft.trace = carrier or None

    def answered(self, span: Span, record: Record, *, replayed: bool) -> None:
        span.set_attributes(_named(id=record.id, state=record.state, replayed=replayed))
        if replayed:
            first = trace.get_current_span(_submitter(record)).get_span_context()
            if first.is_valid:
                span.add_link(first)

    # The worker's side.

    def _start_for(self, verb: str, action: str, record: Record) -> Span:
        attributes = _named(
            app=record.app, action=action, key=record.key, id=record.id, attempt=record.attempt
        )
        parent = _submitter(record)
        return self._start(
            f"{verb} {action}", context=parent, kind=SpanKind.CONSUMER, attributes=attributes
        )

    def begin_attempt(self, action: str, record: Record) -> Span:
        """The span stays current for the rest of the attempt's own task."""
        span = self._start_for("attempt", action, record)
        context.attach(trace.set_span_in_context(span, context.Context()))
        return span

    @contextlib.contextmanager
    def restoring_context(self) -> Iterator[None]:
        token = context.attach(context.get_current())
        try:
            yield
        finally:
            context.detach(token)

    def end_attempt(self, span: Span, news: AttemptResult, written: Record | None) -> None:
        span.set_attribute("semel.outcome", news.outcome.name.lower())
        if written is not None:
            span.set_attribute("semel.state", written.state)
        if news.outcome is not Outcome.HAPPENED and not news.refund:
            span.set_status(StatusCode.ERROR, news.reason)
        _end(span)

    def checking(self, action: str, record: Record) -> AbstractContextManager[Span]:
        return _inside(self._start_for("check", action, record))

    @staticmethod
    def failed(span: Span, error: BaseException) -> None:
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR)

    def gave_up(self, action: str, record: Record) -> None:
        """A worker that was killed has exported nothing of its attempt."""
        span = self._start_for("recover", action, record)
        span.set_attribute("semel.state", record.state)
        span.set_status(StatusCode.ERROR, record.reason)
        _end(span)


def _named(**values: str | int) -> dict[str, str | int]:
    return {f"semel.{name}": value for name, value in values.items()}


def _submitter(record: Record) -> context.Context:
    return _W3C.extract(record.trace or {}, context.Context())


@contextlib.contextmanager
def _inside(span: Span) -> Iterator[Span]:
    with trace.use_span(span, record_exception=False, set_status_on_exception=False):
        try:
            yield span
        except Exception as error:
            Spans.failed(span, error)
            raise
        finally:
            _end(span)


def _end(span: Span) -> None:
    try:
        span.end()
    except Exception:
        log.exception("a span could not be ended")
