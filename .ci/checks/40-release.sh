#!/usr/bin/env bash
# Checks the archive, the scripts that make it, and the workflow that runs them.
set -euo pipefail
source tests/outside/tools.sh

use_sam
# W1030 takes the empty default of ProbeSubnets for a subnet, although there is then no probe.
cfn-lint "$UNPACKED"/dist/{template.yaml,probe.yaml,cloudformation.json} infra/examples/sam/template.yaml --ignore-checks W1030

use_test_tools
pytest tests/outside/test_release.py tests/outside/test_archive.py

use_conda actionlint actionlint=1.7.12
actionlint .github/workflows/*.yml
