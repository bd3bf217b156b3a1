"""Each contender's runs as scores, on a scale, and how they stand against each other."""
