"""The subcommands. Each imports its work when it runs, so that all of them start quickly."""
