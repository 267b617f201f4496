"""`--log-format` and `--log-level`, for the commands that run an app's code."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Iterator

import click

from semel.cli.options import F
from semel.cli.output import JSON_LOG, plain
from semel.observe.logs import ContextFilter, JsonFormatter, message_of, without_secrets

_LEVEL = "semel.log_level"


def log_options(command: F) -> F:
    def keep_format(ctx: click.Context, option: click.Parameter, value: str) -> None:
        ctx.meta[JSON_LOG] = _Terminal(JsonFormatter()) if value == "json" else None

    def keep_level(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
        ctx.meta[_LEVEL] = value

    command = click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        envvar="SEMEL_LOG_LEVEL",
        show_envvar=True,
        expose_value=False,
        callback=keep_level,
        help="Of semel's own log. By default warning.",
    )(command)
    return click.option(
        "--log-format",
        type=click.Choice(["text", "json"], case_sensitive=False),
        default="text",
        envvar="SEMEL_LOG_FORMAT",
        show_envvar=True,
        expose_value=False,
        callback=keep_format,
        help="With json, every logger writes one object a line.",
    )(command)


def not_logging_a_new_ledger() -> None:
    """Silence the warning about a new ledger for the rest of this command."""

    def is_about_anything_else(record: logging.LogRecord) -> bool:
        return record.funcName != "warn_of_new_ledger"

    log = logging.getLogger("semel")
    log.addFilter(is_about_anything_else)
    click.get_current_context().call_on_close(lambda: log.removeFilter(is_about_anything_else))


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        record = copy.copy(record)
        record.msg, record.args = message_of(record), None
        text = without_secrets(super().format(record))
        fields = vars(record)
        if fields["attempt"] is not None and record.name.partition(".")[0] != "semel":
            text = f"{fields['action']} {fields['key']!r} attempt {fields['attempt']}: {text}"
        return plain(text, lines=True)


class _Terminal(logging.Handler):
    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__()
        self.setFormatter(formatter)
        self.addFilter(ContextFilter())

    def emit(self, record: logging.LogRecord) -> None:
        try:
            click.echo(self.format(record), err=True)
        except OSError:  # a closed terminal must not disturb an attempt
            pass
        except Exception:  # and nor must a faulty call to a logger
            self.handleError(record)


@contextlib.contextmanager
def logging_to_the_terminal() -> Iterator[None]:
    """Call it once the app is loaded, which may have set up logging of its own."""
    ctx = click.get_current_context(silent=True)
    chosen = ctx.meta if ctx else {}
    root, ours = logging.getLogger(), logging.getLogger("semel")
    with contextlib.ExitStack() as undo:
        if level := chosen.get(_LEVEL):
            undo.callback(ours.setLevel, ours.level)
            ours.setLevel(level.upper())
        if as_json := chosen.get(JSON_LOG):
            for handler in (*root.handlers, *ours.handlers):
                undo.callback(handler.setFormatter, handler.formatter)
                handler.setFormatter(as_json.formatter)
            if not root.handlers:
                undo.callback(root.removeHandler, as_json)
                root.addHandler(as_json)
            logging.captureWarnings(True)
            undo.callback(logging.captureWarnings, False)
        else:
            # `lastResort` is used only while there is no handler, so the app's own set-up wins.
            undo.callback(setattr, logging, "lastResort", logging.lastResort)
            logging.lastResort = _Terminal(_Text())
        yield
