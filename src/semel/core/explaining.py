"""Says why a value was refused, without quoting it."""

from semel.core.errors import InvalidInput

_FAULTS_LISTED = 10
_FAULTS_READ = 10_000  # pydantic lists all or none, and takes seconds to list a million


class Unkeepable(ValueError):
    """A value cannot be stored unchanged. The text is the cause, and quotes no value."""


def explain(error: Exception) -> str:
    """Pydantic's complaints, without the values: they may be secret."""
    from pydantic import ValidationError
    from pydantic_core import PydanticSerializationError

    if isinstance(error, InvalidInput | Unkeepable):
        return str(error)
    if isinstance(error, PydanticSerializationError | UnicodeError | RecursionError):
        return f"cannot be stored as JSON ({error})"
    if not isinstance(error, ValidationError):
        return f"the app's validation raised {type(error).__name__}"  # its text may be secret
    if error.error_count() > _FAULTS_READ:
        return f"{error.error_count():,} of its fields are unknown or not valid"
    problems = error.errors(include_url=False, include_input=False)[:_FAULTS_LISTED]
    places = [f"{'.'.join(map(str, problem['loc'])):.200}" for problem in problems]
    return "; ".join(
        f"{place}: {problem['msg']}" if place else problem["msg"]
        for place, problem in zip(places, problems, strict=True)
    )
