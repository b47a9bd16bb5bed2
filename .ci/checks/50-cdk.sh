#!/usr/bin/env bash
# Tests the construct library, synthesises the archive's example with cdk-nag, and deploys its package to MiniStack.
set -euo pipefail
source tests/outside/tools.sh

# Building the archive has built the library.
library=$PWD/infra/cdk
cd "$library"
npm run lint
npm test

cd "$UNPACKED/infra/examples/cdk"
npm install --no-audit --no-fund
"$library/node_modules/.bin/eslint" --config "$library/eslint.config.mjs" app.ts
npx cdk synth --quiet --no-notices --no-lookups --no-version-reporting

cd "$library/../.."
use_test_tools
pytest tests/outside/test_cdk.py
