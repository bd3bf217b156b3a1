"""The figures of the pages, drawn with Matplotlib."""
