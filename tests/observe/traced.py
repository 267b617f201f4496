"""An app that exports its spans to a file, one a line, and logs from its handlers."""

import logging
import os
import signal

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from pydantic import SecretStr

import semel

provider = TracerProvider()
spans = open("spans.jsonl", "a")  # noqa: SIM115
exporter = ConsoleSpanExporter(out=spans, formatter=lambda span: span.to_json(None) + "\n")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

app = semel.App("shop")
log = logging.getLogger("shop")


@app.action
def pay(ctx, pin: SecretStr) -> None:
    with trace.get_tracer("shop").start_as_current_span("bank"):
        log.warning("paying with %s", pin.get_secret_value(), extra={"cents": 5})
    if ctx.attempt == 1:
        raise semel.Retry("busy", after=0)


@app.action
def die(ctx) -> None:
    os.kill(os.getpid(), signal.SIGKILL)
