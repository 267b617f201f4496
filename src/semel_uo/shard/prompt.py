"""The lines that a person types at the stand-in, to play the players and the faults."""

from semel.link import Bridge
from semel_uo.shard.champion import Champion
from semel_uo.shard.town import Town
from semel_uo.terminal import show

HELP = {
    "spawn BOSS": "raise a champion's boss at the altar",
    "hit PLAYER AMOUNT": "damage it",
    "move FACET X Y": "lure it elsewhere",
    "kill [PLAYER]": "slay it, which sends champ.boss.killed",
    "despawn, reset": "remove it, which sends nothing",
    "look": "list the posts and the creatures that are up",
    "slay COUNT": "slay that many of the spawned creatures",
    "save": "save the world, if --saves names a file",
    "drop": "carry out the next command, and lose its reply",
    "disconnect": "cut the link, which the bridge then dials again",
    "writes off, writes on": "refuse every write with a 403, or stop refusing",
    "quit": "stop",
}


def obey(line: str, bridge: Bridge, town: Town, champion: Champion) -> None:
    """A ValueError says what is wrong with the line."""
    match line.split():
        case []:
            pass
        case ["spawn", *name] if name:
            champion.spawn(" ".join(name))
        case ["hit", *player, amount] if player:
            champion.hit(" ".join(player), _number(amount))
        case ["move", facet, x, y]:
            champion.move(facet, _number(x), _number(y))
        case ["kill", *player]:
            champion.kill(" ".join(player) or None)
        case ["despawn"]:
            champion.despawn()
        case ["reset"]:
            champion.reset()
        case ["look"]:
            town.look()
        case ["slay", count]:
            town.herds.slay(_number(count))
        case ["save"]:
            town.herds.save()
        case ["drop"]:
            town.drops_next_reply = True
            show("[shard] the next reply will be dropped")
        case ["disconnect"]:
            bridge.disconnect()
        case ["writes", ("on" | "off") as setting]:
            town.writable = setting == "on"
            show(f"[shard] writes are {setting}")
        case ["quit"]:
            raise SystemExit
        case ["help"]:
            for usage, effect in HELP.items():
                show(f"[help] {usage:24}{effect}")
        case _:
            raise ValueError(f"{line.strip()!r:.80} is not understood; type help")


def _number(word: str) -> int:
    if not word.isdecimal() or len(word) > 9:
        raise ValueError(f"{word!r:.40} is no whole number of up to 9 digits")
    return int(word)
