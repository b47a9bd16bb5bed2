# shellcheck shell=bash
# Installs the peers from their registries into $TOOLS, and puts their Python first on PATH.
source tests/outside/tools.sh

use_python bench bench/requirements.txt

CDK_VERSION=2.278.0
export CDK_HOOK=$TOOLS/cdk-hook-$CDK_VERSION
if [[ ! -f $CDK_HOOK/index.py ]]; then
  mkdir -p "$CDK_HOOK"
  archive=$CDK_HOOK/$(npm pack --silent --pack-destination "$CDK_HOOK" "aws-cdk-lib@$CDK_VERSION")
  tar -xzf "$archive" -C "$CDK_HOOK" --strip-components=5 package/custom-resource-handlers/dist/aws-ecs/lambda-source/index.py
  rm "$archive"
fi
