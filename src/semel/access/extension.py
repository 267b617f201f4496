"""What the kernel must know of this door."""

from semel.kernel import Extension


class AccessExtension(Extension[None]):
    local_tables = ("semel_logins",)  # a browser is logged in to one server
