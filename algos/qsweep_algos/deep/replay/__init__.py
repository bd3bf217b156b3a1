"""Experience: how it is collected, stored and drawn."""
