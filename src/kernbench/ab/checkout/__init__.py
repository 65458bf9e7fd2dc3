"""The private copies of the base and the head: making them, building them, and their layout."""
