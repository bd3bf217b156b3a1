"""The sweep file: its keys, its search space, and the checks before launch."""
