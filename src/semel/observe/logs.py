"""Puts the action, key and attempt on any record that is logged inside a handler or a check."""

import json
import logging
import sys
from typing import Any

from semel.core.command import moment
from semel.core.payload import scrubbed
from semel.runtime.observing import at_work_on

FIELDS = ("action", "key", "attempt")
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class ContextFilter(logging.Filter):
    """For a handler. Every record gets `action`, `key` and `attempt`, which may be None."""

    def filter(self, record: logging.LogRecord) -> bool:
        _add_context(record)
        return True


def _context() -> dict[str, str | int]:
    if (work := at_work_on.get()) is None:
        return {}
    action, command = work
    return {"action": action, "key": command.key, "attempt": command.attempt}


def _add_context(record: logging.LogRecord) -> None:
    fields = vars(record)
    # A record that names its own action is about another command, such as a child.
    if "action" not in fields:
        for name, value in _context().items():
            fields.setdefault(name, value)
    for name in FIELDS:
        fields.setdefault(name, None)


def without_secrets(text: str) -> str:
    """Masks the secret arguments of the command that is being worked on, if there is one."""
    work = at_work_on.get()
    return text if work is None else scrubbed(text, work[1].args, work[1].facts.secret_args)


def message_of(record: logging.LogRecord) -> str:
    """Left to `logging`, a faulty call's arguments would be printed with no mask."""
    try:
        return record.getMessage()
    except (TypeError, ValueError, KeyError) as error:
        return f"{record.msg!r} does not fit its arguments {record.args!r}: {error}"


class JsonFormatter(logging.Formatter):
    """One JSON object a line, with the record's `extra` fields and the current trace's ids."""

    def format(self, record: logging.LogRecord) -> str:
        _add_context(record)
        line: dict[str, Any] = {
            "time": moment(record.created).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_secrets(message_of(record)),
            **_trace_ids(),
        }
        if record.exc_info:
            line["exception"] = without_secrets(self.formatException(record.exc_info))
        if record.stack_info:
            line["stack"] = record.stack_info
        own = _context().items()  # a short secret must not mask these
        for name, value in vars(record).items():
            if name not in _STANDARD and value is not None:
                line.setdefault(name, value if (name, value) in own else _as_json(value))
        return json.dumps(line)


def _as_json(value: object) -> object:
    try:
        text = json.dumps(value, default=str, allow_nan=False)
    except (TypeError, ValueError):  # an odd field must not cost the whole line
        return without_secrets(str(value))
    return _masked(json.loads(text)) if without_secrets(text) != text else json.loads(text)


def _masked(value: object) -> object:
    if isinstance(value, dict):
        return {without_secrets(name): _masked(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner) for inner in value]
    masked = without_secrets(str(value))
    return value if masked == str(value) else masked


def _trace_ids() -> dict[str, str]:
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not (span := trace.get_current_span().get_span_context()).is_valid:
        return {}
    return {"traceId": f"{span.trace_id:032x}", "spanId": f"{span.span_id:016x}"}
