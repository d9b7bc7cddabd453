"""Check nncert certificates: `python checker/check.py cert.json`. Needs only Python 3.10+."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))  # -I leaves this folder out
    from nncheck.cli import main

    sys.exit(main())
