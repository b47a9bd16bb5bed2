#!/usr/bin/env bash
# Lints the scripts, and runs the examples against stand-ins and the simulator.
set -euo pipefail
source tests/outside/tools.sh

use_python aws-cli tests/outside/aws-cli-requirements.txt
use_test_tools
config=tests/outside/pyproject.toml
ruff check --no-cache --config $config infra/*.py infra/chat/src infra/examples/pulumi tests/outside
ruff format --no-cache --config $config --check infra/*.py infra/chat/src infra/examples/pulumi tests/outside
mypy --config-file $config --cache-dir "$TOOLS/mypy" infra/*.py infra/chat/src infra/examples/pulumi/__main__.py
shellcheck --external-sources infra/examples/*.sh tests/outside/tools.sh tests/planted/run .ci/{run,clippy,*.sh,checks/*.sh}
pytest tests/outside/test_chat.py tests/outside/test_examples.py tests/outside/test_observations.py
