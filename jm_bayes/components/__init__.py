"""Families, baselines, links and laws of the effects: small protocols, no I/O."""
