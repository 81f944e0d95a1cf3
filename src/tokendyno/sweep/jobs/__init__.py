"""The files through which controllers and workers talk. They share nothing else."""
