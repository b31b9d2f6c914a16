"""Running with no one watching: when to train, what may be spent, the schedule, and tidying up."""
