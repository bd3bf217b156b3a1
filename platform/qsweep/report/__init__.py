"""Shows a ranking: in the terminal, as figures and tables, and as one page."""
