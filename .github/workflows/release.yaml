# Untried: this passes actionlint (tests/workflows), and has never run on GitHub.
# It makes a draft release of the files in dist/. It pushes no image and no chart to any registry.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag is the version in Cargo.toml
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  tests:
    needs: version
    uses: ./.github/workflows/tests.yaml

  macos:
    needs: version
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --target aarch64-apple-darwin,x86_64-apple-darwin && rustup default 1.95
      - run: deploy/package-plugin darwin-arm64 darwin-amd64
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: dist/*.tar.gz
          if-no-files-found: error

  packages:
    needs: macos
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - name: Install the toolchains
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq buildah jq zip gcc-mingw-w64-x86-64 gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu,x86_64-pc-windows-gnu
          rustup default 1.95
      # The krew manifest and the checksums take in the archives that are in dist/ by then.
      - uses: actions/download-artifact@v5
        with:
          name: macos
          path: dist
      - run: deploy/package amd64
      - run: deploy/package arm64
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # This job alone may write, and it runs no code of the project or its dependencies.
  draft:
    needs: [tests, packages]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - name: Make the draft
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "portwatch ${GITHUB_REF_NAME#v}" \
            --notes "[Changes, and how to upgrade]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md)" \
            dist/*portwatch-* dist/SHA256SUMS dist/krew/portwatch.yaml
