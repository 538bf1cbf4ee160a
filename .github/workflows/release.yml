# Builds every package, and leaves them with their checksums in the artifact `release`. It publishes
# nothing. It has been linted, and never run; docs/install.md says what is tested in its place.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/setup-node@v5
        with:
          node-version: "22"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: python -m pip install wheel==0.45.1
      - run: packaging/release.sh part "$TAG"
      - uses: actions/upload-artifact@v5
        with:
          name: part-${{ matrix.runner }}
          path: part
          if-no-files-found: error

  gather:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          pattern: part-*
          path: parts
      - run: packaging/gather.sh release parts/*
      - uses: actions/upload-artifact@v5
        with:
          name: release
          path: release
          if-no-files-found: error
