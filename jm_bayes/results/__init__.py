"""A frozen record of a fit, and how it is labelled, saved and loaded."""
