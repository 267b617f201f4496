name: siege
description: Orcs besiege Yew, until players slay their champion.
schedule: {cron: "0 20 * * SAT", timezone: UTC}
budgets: {uo.broadcasts: 2}
phases:
  - name: siege
    steps:
      - action: uo.broadcast
        args: {text: "Orcs are at the gates of Yew!"}
      - action: uo.towncrier.post
        args:
          lines: ["Hear ye! Yew is under siege!", "All who can bear arms, make haste!"]
          duration: 2h
      - action: uo.news.post
        args: {title: "The siege of Yew", body: "A warlord has raised an altar by the abbey."}
    until: {event: uo.champ.boss.killed, where: {region: Yew}, timeout: 2h}
  # If the siege times out, these references have no value, and both steps are skipped.
  - name: victory
    steps:
      - action: uo.broadcast
        args: {text: "${phases.siege.boss} has fallen, and ${phases.siege.region} is free!"}
      - action: uo.towncrier.announce
        args: {lines: ["Hail ${phases.siege.damage.0.player}, who fought hardest!"]}
