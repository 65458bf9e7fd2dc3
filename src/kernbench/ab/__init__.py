"""`kernbench ab`: two revisions, timed in turns. docs/gating.md explains the method."""
