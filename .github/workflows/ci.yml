name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  python:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11"]
        targets: [lint test, test-install test-browser test-jaxlibs]
        include:
          - {python: "3.12", targets: test-maxtext}
          - {python: "3.15", targets: test}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make ${{ matrix.targets }}

  libtpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # MaxText needs 3.12. The last version is the one that runs the tests.
          python-version: |
            3.12
            3.11
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make test-libtpu

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/slicebench-testbed
          key: testbed-${{ hashFiles('tests/system/cluster/testbed/install.py') }}
      - run: make lint-packaging test-gcs test-differential test-xprof test-cluster

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag slicebench .
      - run: docker run --rm --network none slicebench slicebench run builtin
