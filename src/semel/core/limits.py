"""The sizes past which the ledger refuses, and the checks that hold them."""

from semel.core.errors import InvalidInput

PAYLOAD_BYTES = 1024 * 1024
NESTING = 64
REASON_CHARS = 4_000
NAME_CHARS = 255
NOTES_BYTES = 64 * 1024
HISTORY_LINES_READ = 1_000
PAGE_ROWS = 10_000
BULK_COMMANDS = 100_000
QUEUED_WRITES = 200_000
RATE_COUNT = 100_000
APPROVERS = 100
ATTEMPTS = 1_000_000
CONCURRENCY = 10_000
LIMITS_OF_AN_ACTION = 10
PRIORITY = 1_000  # either side of 0
WORKFLOWS_IN_MEMORY = 1_000  # at each level of workflows that wait for other workflows
WORKFLOW_LEVELS = 4  # deeper ones share the places of the last
WORKFLOW_VERSION = 1_000_000
ANSWERS_FOR_A_WORKFLOW = 100_000  # its sleeps, receives and remembered values together
SIGNALS_FOR_A_WORKFLOW = 100_000
# Pruning spares a signal for this long, in case its workflow is still to come.
EARLY_SIGNAL_SECONDS = 30 * 86_400.0
# Long enough not to spin, short enough for a newer worker to take it soon in a rolling update.
SET_ASIDE_SECONDS = 5.0
DURATION_SECONDS = 100 * 365 * 86_400.0


def checked_name(value: object, what: str) -> str:
    """Return a key, lane, actor or name that both databases store unchanged."""
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be text, not {type(value).__name__}")
    if not 0 < len(value) <= NAME_CHARS:
        raise InvalidInput(f"{what} must be 1 to {NAME_CHARS} characters, not {len(value):,}")
    if not value.isprintable() and storable(value) != value:
        raise InvalidInput(f"{what} holds a NUL or half of a surrogate pair: {value!r}")
    # A str subclass, such as an enum member, must be stored as its value.
    return value if type(value) is str else str.__str__(value)


ID_PATTERN = "^[0-9a-f]{32}$"


def checked_id(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"a command's id is text, not {type(value).__name__}")
    return value


def checked_count(value: object, what: str, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= most:
        raise InvalidInput(f"{what} must be a whole number from 1 to {most:,}, not {value!r}")
    return value


def storable(text: str) -> str:
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def cut_reason(text: str) -> str:
    text = storable(text[: REASON_CHARS + 1])
    return text if len(text) <= REASON_CHARS else text[: REASON_CHARS - 1] + "…"
