"""Further draws, for the bugs that do not show on ordinary inputs."""
