"""Runs the command as ``python -m jm_bayes``."""

import sys

from jm_bayes.cli import main

if __name__ == "__main__":
    sys.exit(main())
