"""The timers that read a GPU's own clock."""
