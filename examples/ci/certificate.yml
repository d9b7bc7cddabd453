# Copy this to .github/workflows/, and nncert's checker/ into your repository.
name: certificate
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      # Put in your certificate, and the hash that `check.py --show` prints under its statement.
      - run: python3 -I -S checker/check.py certs/quote_close.json --expect-statement 0e54bed24bd671dc04a3e65a636205f1ce4dbffc2274c0e5bdcb7725727e4d65
