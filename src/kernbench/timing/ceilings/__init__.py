"""The best that a device can do, and how near a kernel comes to it."""
