"""The superstep loop, the master, spans, checkpoints and recovery, for any transport."""
