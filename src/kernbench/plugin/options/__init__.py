"""What a user asks for on the command line, and with the marker."""
