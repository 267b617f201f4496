"""One module for each command, which it calls `command`. Each is loaded only when used."""
