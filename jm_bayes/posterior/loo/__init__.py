"""Leaving out one subject at a time, and ranking models by the result."""
