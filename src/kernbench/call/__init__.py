"""One call's options and arguments, bound to each implementation."""
