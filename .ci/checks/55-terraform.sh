#!/usr/bin/env bash
# Validates the archive's module and example, and applies the module to MiniStack.
set -euo pipefail
source tests/outside/tools.sh

use_conda tofu opentofu=1.11.5 terraform-provider-aws=6.46.0
tofu fmt -check -diff -recursive infra

# The package files the provider under Terraform's name for it, and OpenTofu asks for its own.
export PLUGINS=$TOOLS/tofu/renamed
wanted=$(tofu -chdir=infra/terraform providers | sed -n 's|.*provider\[\(.*\)/hashicorp/aws\].*|\1|p')
mkdir -p "$PLUGINS/$wanted/hashicorp/aws/6.46.0"
ln -sfn "$TOOLS"/tofu/plugins/*/hashicorp/aws/6.46.0/* "$PLUGINS/$wanted/hashicorp/aws/6.46.0/"

# The example uses all three modules.
tofu -chdir="$UNPACKED/infra/examples/terraform" init -backend=false -plugin-dir="$PLUGINS" >/dev/null
tofu -chdir="$UNPACKED/infra/examples/terraform" validate

use_test_tools
pytest tests/outside/test_terraform.py
