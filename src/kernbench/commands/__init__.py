"""The subcommands of `kernbench`."""
