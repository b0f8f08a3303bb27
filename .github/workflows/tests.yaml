# Untried: this passes actionlint (tests/workflows), and has never run on GitHub.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The lab needs root on Debian 12, and makes namespaces, cgroups and mounts of its own.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init --volume /tmp
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade suite builds the last release from git.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install what the tests do not install themselves
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends python3-venv
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: test-logs
          path: target/test-logs

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: tests/deny advisories
