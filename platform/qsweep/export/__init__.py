"""`qsweep export`: all that is needed to repeat a stored sweep elsewhere."""
