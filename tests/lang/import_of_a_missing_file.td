import "modules/absent.td" as absent  # error: absent.td
