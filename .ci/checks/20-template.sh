#!/usr/bin/env bash
# Checks the templates and state machines with AWS's own linter and with asl-validator.
set -euo pipefail
source tests/outside/tools.sh

use_sam
[ -x "$TOOLS/asl/node_modules/.bin/asl-validator" ] || npm install --silent --prefix "$TOOLS/asl" asl-validator@4.0.0

for template in infra/template.yaml infra/probe.yaml infra/policies/template.yaml infra/chat/template.yaml; do
  sam validate --lint --template "$template"
done

# The validator knows nothing of substitutions, so each gets a value of the right shape.
for machine in statemachine/*.asl.json; do
  echo "$machine"
  definition=$(sed -E 's/\$\{Partition\}/aws/g; s/\$\{(\w+)\}/arn:aws:lambda:us-east-1:123456789012:function:\1/g' "$machine")
  "$TOOLS/asl/node_modules/.bin/asl-validator" --json-definition "$definition"
done
