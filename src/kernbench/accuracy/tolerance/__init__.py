"""The error model: how far rounding alone can take a kernel from its reference."""
