"""From a sweep's record, or outside scores, to standings and a verdict."""
