"""`python -m nncheck`. A bundle has this file as `check.py`, beside the package."""

import os
import sys

if __name__ == "__main__":
    if not __package__:
        sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))
    from nncheck.cli import main

    sys.exit(main())
