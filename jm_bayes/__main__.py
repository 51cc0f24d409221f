"""Runs the command as ``python -m jm_bayes``."""

from jm_bayes.cli import run

if __name__ == "__main__":
    run()
