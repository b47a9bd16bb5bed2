# Builds the archives for a tag such as v0.2.0, and attaches them to a draft release for a person to publish.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  SAM_CLI_TELEMETRY: "0"

jobs:
  # Built once, so that every archive deploys the same zips.
  functions:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: The tag names the version
        run: |
          grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep --fixed-strings "\"version\": \"${GITHUB_REF_NAME#v}\"" infra/cdk/package.json
      - run: pip install --requirement infra/release-requirements.txt
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: infra/release.py
      - uses: actions/upload-artifact@v5
        with:
          name: dist
          path: dist

  archive:
    needs: functions
    strategy:
      matrix:
        include:
          # On Debian 12, since a binary from a newer system asks for a glibc that Amazon Linux 2023 lacks.
          - { runner: ubuntu-24.04, container: "rust:1-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1-bookworm" }
          - { runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v6
        with:
          name: dist
          path: dist
      # In a container the checkout belongs to another user.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: infra/archive.py --keep-dist
      - name: The archive's command runs
        run: |
          tar -xzf target/archive/*.tar.gz --strip-components=1 -C "$RUNNER_TEMP"
          "$RUNNER_TEMP/bin/changeover" demo
      - uses: actions/upload-artifact@v5
        with:
          name: archive-${{ matrix.runner }}
          path: target/archive

  draft:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: archive-*
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." changeover-*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
