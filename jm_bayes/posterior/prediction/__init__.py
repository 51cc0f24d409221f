"""Predictions for subjects, from what is known of them at a landmark."""
