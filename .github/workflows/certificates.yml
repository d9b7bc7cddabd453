name: certificates

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    strategy:
      matrix:
        os: [ubuntu-latest, windows-latest]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -I -S -O checker/check.py --quiet --jobs 2 --expect-statements certs/STATEMENTS certs/*.json certs/distilled/*.json
      - run: python -I -S -O checker/check.py --quiet --expect refuted --expect-statements certs/STATEMENTS certs/refuted/*.json
