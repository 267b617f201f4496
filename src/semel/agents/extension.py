"""How the kernel treats the commands of agents' tools."""

from semel.kernel import Extension

PREFIX = "semel.tool:"  # of the action's name; the tool's name follows


class AgentsExtension(Extension[None]):
    in_place_prefixes = (PREFIX,)
