#!/usr/bin/env bash
# Deploys the archive to MiniStack, and rolls a simulated cluster with it in real time.
set -euo pipefail
source tests/outside/tools.sh

use_sam
use_test_tools
pytest tests/outside/test_ministack.py tests/outside/test_start_check.py
