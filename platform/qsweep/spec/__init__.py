"""What a sweep is to do: its file, its plan of trials, and the code that they run."""
