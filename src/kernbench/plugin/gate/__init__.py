"""`--kernbench-gate`: judging the rows of a run against a saved baseline."""
