"""A shard's site, which runs the plan in siege.yaml. siege_rehearsal.py plays it through."""

import semel
import semel_uo

app = semel.App("site")
app.include(semel_uo.module)
