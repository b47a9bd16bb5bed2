#!/usr/bin/env bash
# Builds the functions once, for sam build and for the release in dist/ that the later checks deploy.
set -euo pipefail
source tests/outside/tools.sh

use_sam
# The release goes first because it builds the functions side by side, and SAM one after another.
infra/release.py --architecture x86_64
sam build --parameter-overrides Architecture=x86_64
# W1030 takes the empty default of ProbeSubnets for a subnet, although there is then no probe.
cfn-lint dist/template.yaml dist/cloudformation.json infra/examples/sam/template.yaml --ignore-checks W1030

use_test_tools
pytest tests/outside/test_release.py
