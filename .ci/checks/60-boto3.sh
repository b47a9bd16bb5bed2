#!/usr/bin/env bash
# Calls every operation of the served simulator with boto3.
set -euo pipefail
source tests/outside/tools.sh

use_test_tools
pytest tests/outside/test_boto3.py
