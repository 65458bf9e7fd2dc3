"""What a run leaves: its rows and failures, the saved run, the report and the summary."""
