#!/usr/bin/env bash
# Lints the benchmark, runs each peer once, and sees that each planted bug still applies.
set -euo pipefail
source bench/peers.sh

config=tests/outside/pyproject.toml
ruff check --no-cache --config $config bench
ruff format --no-cache --config $config --check bench
mypy --config-file $config --cache-dir "$TOOLS/mypy-bench" --exclude test_ bench
shellcheck --external-sources bench/run bench/peers.sh
pytest -q -p no:cacheprovider --tb=short bench
tests/planted/run --check
