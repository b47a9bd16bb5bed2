#!/usr/bin/env bash
# Tests the construct library, and synthesises the example with cdk-nag.
set -euo pipefail
source tests/outside/tools.sh

cd infra/cdk
npm ci
npm run build
npm run lint
npm test

cd ../examples/cdk
rm -rf node_modules/changeover-cdk
npm install --no-audit --no-fund
../../cdk/node_modules/.bin/eslint --config ../../cdk/eslint.config.mjs app.ts
npx cdk synth --quiet --no-notices --no-lookups --no-version-reporting
