"""Plain-array numerics."""
