"""`qsweep compare`: sweeps that ran apart, and scores from elsewhere."""
