# shellcheck shell=bash
# Sourced by the checks that use tools which are not ours.

export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:9
export SAM_CLI_TELEMETRY=0 CDK_DISABLE_CLI_TELEMETRY=true CHECKPOINT_DISABLE=1
unset AWS_PROFILE AWS_SESSION_TOKEN
export TOOLS=${TOOLS:-$PWD/.tools} CHANGEOVER=${CHANGEOVER:-$PWD/target/debug/changeover}
# This machine's, as Lambda names it.
ARCHITECTURE=$(uname -m | sed s/aarch64/arm64/)
export ARCHITECTURE

# Installs a requirements file in the environment $TOOLS/NAME, and puts that first on PATH.
use_python() {
  local environment=$TOOLS/$1
  if ! cmp -s "$2" "$environment/installed.txt"; then
    [[ -x $environment/bin/python3 ]] || python3 -m venv "$environment"
    "$environment/bin/python3" -m pip install --quiet --no-compile --requirement "$2"
    cp "$2" "$environment/installed.txt"
  fi
  PATH=$environment/bin:$PATH
}

# Likewise for packages of conda-forge.
use_conda() {
  local environment=$TOOLS/$1
  shift
  if [[ $(cat "$environment/installed.txt" 2>/dev/null) != "$*" ]]; then
    micromamba create --quiet --yes --prefix "$environment" --override-channels --channel conda-forge "$@"
    echo "$*" >"$environment/installed.txt"
  fi
  PATH=$environment/bin:$PATH
}

use_sam() { use_python sam infra/release-requirements.txt; }

use_test_tools() { use_python outside tests/outside/requirements.txt; }
