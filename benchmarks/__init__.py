"""Timings, side by side with other packages. Run them on an idle machine."""
