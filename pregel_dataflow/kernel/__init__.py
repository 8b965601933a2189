"""One superstep on one block, interpreted or compiled. Knows nothing of Spark or Beam."""
