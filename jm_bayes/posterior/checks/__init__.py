"""Predictive checks: a study beside replicates of it, from the posterior or the prior."""
