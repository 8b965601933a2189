"""The superstep loop and all that happens on the driver."""
