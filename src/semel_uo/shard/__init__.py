"""A stand-in shard on the real bridge, for rehearsal and tests. It is no game server."""
