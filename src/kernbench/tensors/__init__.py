"""Arrays in any framework: making them, finding them in arguments, moving them."""
