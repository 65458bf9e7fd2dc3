"""The options of a run, from the command line, pyproject.toml or keywords."""
