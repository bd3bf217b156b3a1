"""The sweep file: its keys, its search spaces, and how it is read."""
