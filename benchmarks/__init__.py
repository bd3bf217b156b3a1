"""Speed, each figure a ratio to a peer in the same run. `make bench` prints them all."""
