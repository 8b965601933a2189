"""Each transport keeps blocks and moves records between them, and nothing else."""
