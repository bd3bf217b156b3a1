"""The envs that qsweep ships, under ids that begin with `qsweep/`."""
