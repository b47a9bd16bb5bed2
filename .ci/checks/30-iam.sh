#!/usr/bin/env bash
# Asks an outside IAM evaluator what each role and shipped policy can reach.
set -euo pipefail

cd tests/iam
npm ci --silent
npm run --silent lint
npm run --silent test
