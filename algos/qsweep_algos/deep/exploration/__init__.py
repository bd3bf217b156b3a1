"""How training chooses its actions."""
