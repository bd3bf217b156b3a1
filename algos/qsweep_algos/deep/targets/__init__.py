"""Target rules: what the state that a return bootstraps from is worth."""
