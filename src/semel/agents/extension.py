"""How the kernel treats the commands of agents' tools."""

from semel.kernel import Extension, Tx, spending

PREFIX = "semel.tool:"  # of the action's name; the tool's name follows
IS_A_TOOL = f"action >= '{PREFIX}' AND action < '{PREFIX[:-1]};'"  # ';' follows ':'
OF_ONE = f"/*by semel_by_subject*/ WHERE subject = ? AND app = ? AND {IS_A_TOOL}"


def scope_of(conversation: str) -> str:
    """The scope under which a conversation's spending is counted."""
    return f"conversation/{conversation}"


class AgentsExtension(Extension[None]):
    in_place_prefixes = apps_work_prefixes = (PREFIX,)

    async def on_prune(self, tx: Tx, commands: list[str], *, forget: bool) -> None:
        """Forget what a conversation has spent only when its last call is deleted."""
        if not forget:
            return
        conversations = await tx.rows(
            "SELECT DISTINCT subject, app FROM semel_commands /*by semel_by_id*/"
            f" WHERE id IN (?*) AND subject IS NOT NULL AND {IS_A_TOOL}",
            commands,
        )
        others = f"SELECT 1 FROM semel_commands {OF_ONE} AND NOT (id IN (?*)) LIMIT 1"
        totals = await spending.lock_scopes(tx, [(app, scope_of(id)) for id, app in conversations])
        for id, app in conversations:
            if (app, scope_of(id)) in totals and not await tx.value(others, id, app, commands):
                await spending.forget_scope(tx, app, scope_of(id))
