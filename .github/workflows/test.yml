name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: |
            3.11
            3.13
            3.14
      - uses: docker://rhysd/actionlint:1.7.7
      - run: bash .ci/run
        env:
          GPULAB_THOROUGH: "1"

  simulator:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    env:
      GPULAB_BACKEND: sim
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - run: python -m pip install -r requirements.txt -e ".[test]"
      - run: python -m pytest -n auto -m "not browser and not install"
