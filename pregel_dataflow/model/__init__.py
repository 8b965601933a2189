"""What a program sees: Program, the vertex, reductions and value types."""
