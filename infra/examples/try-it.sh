#!/usr/bin/env bash
# Rolls the SAM example in a real account, reports how AWS behaved, and deletes what it made.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: try-it.sh [--yes] [--roll-only] [SUBNET,SUBNET...]

After the rollout it tries out what AWS's docs leave open, unless --roll-only is given.

Needs aws, sam and changeover, and AWS_REGION or a profile's region. Unless a stack named changeover
exists, it also needs a release in dist/. The subnets default to those of the default VPC
whose zones have t3.small.
TEXT
}

fail() {
  echo "error: $*" >&2
  exit 1
}

here=$(cd "$(dirname "$0")" && pwd)
release=${RELEASE:-$here/../../dist}
example=changeover-try-$(date +%s)
answer=""
subnets=""
observations=(rollback stale_reads draining slow_stop replacement launch_hook second_decrement)
for argument in "$@"; do
  case $argument in
    --yes) answer=y ;;
    --roll-only) observations=() ;;
    --help | -h) usage && exit ;;
    subnet-*) subnets+=${subnets:+,}$argument ;;
    *) usage >&2 && exit 2 ;;
  esac
done
for tool in aws sam changeover; do
  command -v "$tool" >/dev/null || fail "$tool is not installed"
done

account=$(aws sts get-caller-identity --query Account --output text)
# Not every zone has every instance type.
zones=$(aws ec2 describe-instance-type-offerings --location-type availability-zone \
  --filters Name=instance-type,Values=t3.small --query 'InstanceTypeOfferings[].Location' --output text | tr '\t\n' ,,)
zones=${zones%,}
[[ -n $zones ]] || fail "this region has no t3.small"

subnets_where() {
  aws ec2 describe-subnets --filters "$1" "Name=availability-zone,Values=$zones" \
    --query 'Subnets[].SubnetId' --output text | tr '\t\n' ,,
}

if [[ -z $subnets ]]; then
  subnets=$(subnets_where Name=default-for-az,Values=true)
  subnets=${subnets%,}
  [[ -n $subnets ]] || fail "there is no default subnet in a zone that has t3.small: $zones. Name the subnets"
else
  usable=$(subnets_where "Name=subnet-id,Values=$subnets")
  for subnet in ${subnets//,/ }; do
    [[ ,$usable == *",$subnet,"* ]] || fail "$subnet is not in a zone that has t3.small: $zones"
  done
fi

# Only a clear "does not exist" makes the stack ours to create, and so to delete.
if reply=$(aws cloudformation describe-stacks --stack-name changeover 2>&1); then
  stacks=("$example")
elif [[ $reply == *"does not exist"* ]]; then
  [[ -f $release/template.yaml ]] || fail "there is no release in $release. Build one with infra/release.py"
  stacks=("$example" changeover)
else
  fail "$reply"
fi

echo "In account $account, this creates and then deletes: ${stacks[*]}. It runs up to four t3.small instances."
[[ -n $answer ]] || read -r -p "Go on? [y/N] " answer || true
[[ $answer == [yY]* ]] || fail "nothing was created"

made=()
clean_up() {
  local status=$?
  for stack in ${made[@]+"${made[@]}"}; do
    echo "Deleting $stack"
    if ! { aws cloudformation delete-stack --stack-name "$stack" &&
      aws cloudformation wait stack-delete-complete --stack-name "$stack"; }; then
      echo "error: $stack is still there, and may cost money. Delete it in the console." >&2
      status=1
    fi
  done
  exit "$status"
}
trap clean_up EXIT

deploy_example() {
  aws cloudformation deploy --stack-name "$example" --template-file "$here/sam/template.yaml" \
    --capabilities CAPABILITY_IAM --parameter-overrides "Subnets=$subnets" "Revision=$1"
}

output() {
  aws cloudformation describe-stacks --stack-name "$example" --output text \
    --query "Stacks[0].Outputs[?OutputKey=='$1'].OutputValue"
}

instances() {
  aws autoscaling describe-auto-scaling-groups --auto-scaling-group-names "$group" --output text \
    --query "AutoScalingGroups[0].Instances[?LifecycleState=='InService'].InstanceId"
}

if [[ ${#stacks[@]} == 2 ]]; then
  made=(changeover)
  sam deploy --template-file "$release/template.yaml" --stack-name changeover --resolve-s3 \
    --capabilities CAPABILITY_IAM --no-confirm-changeset
fi
made=("${stacks[@]}")
deploy_example 1
group=$(output Group)
cluster=$(output Cluster)
service=$(output Service)
before=$(instances)

echo "Publishing a new launch template version. To follow it: changeover status $group"
began=$SECONDS
verdict=0
deploy_example 2 || verdict=1

after=$(instances)
changeover history "$group" || true
printf 'Before: %s\nAfter:  %s\nThe update took %s s. What ECS saw:\n' "$before" "$after" $((SECONDS - began))
aws ecs describe-services --cluster "$cluster" --services "$service" --output text \
  --query 'reverse(services[0].events)[].[createdAt,message]'
for instance in $before; do
  [[ $after != *"$instance"* ]] || verdict=1
done
[[ $verdict == 0 && -n $after ]] || fail "the rollout did not replace every instance"
echo "Every instance was replaced."

[[ ${#observations[@]} != 0 ]] || exit 0
echo "How AWS behaves where its docs do not say:"
# shellcheck source=infra/examples/observations.sh
source "$here/observations.sh"
observe "${observations[@]}"
