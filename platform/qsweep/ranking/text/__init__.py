"""Numbers, standings and notes in words."""
