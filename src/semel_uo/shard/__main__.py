"""`python -m semel_uo.shard`"""

import contextlib
import io
import queue
import sys
import threading
from pathlib import Path

import click

import semel
from semel.link import Bridge
from semel_uo.atlas import Atlas
from semel_uo.shard.champion import ONE_TOWN, Champion
from semel_uo.shard.herds import Herds
from semel_uo.shard.prompt import obey
from semel_uo.shard.town import Town
from semel_uo.terminal import show

_TICK_SECONDS = 0.01
_WAITING_LINES = 64


@click.command()
@click.option(
    "--bridge-port",
    type=click.IntRange(1, 65_535),
    default=7788,
    show_default=True,
    help="The loopback port on which the sidecar waits for a bridge.",
)
@click.option("--servuo", metavar="FOLDER", help="Take the world from this ServUO folder.")
@click.option(
    "--saves",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Load spawned creatures from this file, which `save` writes.",
)
@click.option("--conformance", is_flag=True, help="Also serve `semel link conform`.")
def main(bridge_port: int, servuo: str | None, saves: Path | None, conformance: bool) -> None:
    """A stand-in shard, which prints what players would see. Type `help` once it runs."""
    try:
        atlas = ONE_TOWN if servuo is None else Atlas.load(servuo)
    except semel.InvalidInput as error:
        raise click.BadParameter(str(error), param_hint="--servuo") from None
    try:
        herds = Herds(None if servuo is None else atlas, saves)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--saves") from None
    # Few enough keys for the conformance test to fill the store.
    bridge = (
        Bridge(bridge_port, conformance=True, key_capacity=100)
        if conformance
        else Bridge(bridge_port)
    )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    show(f"[shard] a stand-in, not a game server; boot {bridge.boot_id}")
    with contextlib.closing(bridge), contextlib.suppress(KeyboardInterrupt):
        _run(bridge, Town(bridge, herds=herds), Champion(bridge, atlas))


def _run(bridge: Bridge, town: Town, champion: Champion) -> None:
    typed: queue.Queue[str] = queue.Queue(_WAITING_LINES)
    threading.Thread(target=_read_input, args=(typed,), daemon=True).start()
    was_connected = False
    while True:
        bridge.poll()
        town.tick()
        if bridge.connected != was_connected:
            was_connected = bridge.connected
            show(f"[shard] {'linked to' if was_connected else 'cut off from'} the sidecar")
        try:
            obey(typed.get(timeout=_TICK_SECONDS), bridge, town, champion)
        except queue.Empty:
            pass
        except ValueError as error:
            show(f"[shard] {error}")


def _read_input(typed: queue.Queue[str]) -> None:
    # Unbuffered, since a thread that holds the lock of sys.stdin aborts Python's exit.
    with contextlib.suppress(OSError), open(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            typed.put(line.decode(errors="replace"))


if __name__ == "__main__":
    main()
