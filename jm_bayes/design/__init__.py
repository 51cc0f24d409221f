"""Formulas to arrays: encodings, time grids and sufficient statistics."""
