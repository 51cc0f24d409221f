"""Joint models of repeated measures and dropout or death."""
