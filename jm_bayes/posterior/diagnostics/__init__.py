"""The checks that ``diagnose`` runs, one to a file."""
