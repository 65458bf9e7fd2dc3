"""What a user asks for: the command line, the marker, and how a fix is worded under pytest."""
