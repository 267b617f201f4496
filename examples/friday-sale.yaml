name: friday-sale
schedule: {cron: "0 20 * * FRI", timezone: Europe/London}
budgets: {emails: 2}
phases:
  - name: open
    steps:
      - action: show_banner
        args: {text: "Everything half price"}
        on_failure: abort
      - action: show_banner
        args: {text: "Half price is taken off here", page: basket}
      - action: announce
        args: {text: "The sale is on"}
    until: {event: shop.sold_out, where: {item: lamp}, timeout: 2h}
  - name: close
    steps:
      - action: announce
        args: {text: "That's all"}
    until: {after: 1s}
