"""A subject's log density, its conditional given the data, and its integral over the effects."""
