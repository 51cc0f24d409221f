"""Survival curves: of the population, and of subjects with given effects."""
