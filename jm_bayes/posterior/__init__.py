"""What follows from a fit: summaries, curves, checks, predictions and contrasts."""
