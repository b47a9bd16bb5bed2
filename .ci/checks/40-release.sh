#!/usr/bin/env bash
# Builds the functions once, for sam build and for the release in dist/ that the later checks deploy.
set -euo pipefail
source tests/outside/tools.sh

use_sam
sam build --parameter-overrides Architecture=x86_64
infra/release.py --architecture x86_64
cfn-lint dist/template.yaml dist/cloudformation.json infra/examples/sam/template.yaml

use_test_tools
pytest tests/outside/test_release.py
