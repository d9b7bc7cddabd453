import sys

from nncert.cli import main

if __name__ == "__main__":
    sys.exit(main())
