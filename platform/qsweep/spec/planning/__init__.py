"""From a sweep file to checked trials, before anything runs."""
