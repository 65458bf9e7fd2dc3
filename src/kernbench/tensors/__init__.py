"""Making arrays, and finding them again among a call's arguments."""
