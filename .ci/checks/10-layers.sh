#!/usr/bin/env bash
# Checks the imports of the Rust source.
set -euo pipefail
source tests/outside/tools.sh

use_test_tools
pytest tests/outside/test_layers.py
