"""The `spark` runner: blocks in a cached RDD, one shuffle a superstep."""
