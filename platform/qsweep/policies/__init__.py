"""Opens a sweep's checkpoints, to play them or to certify them."""
