"""How a bearer token travels over HTTP, for any web framework or none."""

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="semel"'}
MISSING = "send `Authorization: Bearer TOKEN`; `semel token create` makes a token"
UNKNOWN = "the token is unknown or has been revoked"


def token_in(authorization: str) -> str:
    """The token in an Authorization header, or "" if there is none."""
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
