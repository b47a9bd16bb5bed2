# shellcheck shell=bash
# Experiments that show how AWS behaves where its docs do not say. docs/reliability.md lists the questions.
# They stop tasks and terminate instances, so try-it.sh sources this for its own group alone.
# Each prints its answers, and takes the names from $group, $cluster and $service.
: "${group:?}" "${cluster:?}" "${service:?}"

# Tries a command every 20 s, up to this many times.
within() {
  local tries=$1
  shift
  until "$@"; do
    ((--tries > 0)) || return 1
    sleep 20
  done
}

must() {
  within 30 "$@" || { echo "gave up waiting for: $*" >&2 && return 1; }
}

answer() {
  local question=$1
  shift
  if "$@"; then echo "$question yes"; else echo "$question no"; fi
}

scaling() {
  aws autoscaling "$@" --auto-scaling-group-name "$group"
}

of_group() {
  aws autoscaling describe-auto-scaling-groups --auto-scaling-group-names "$group" --output text \
    --query "AutoScalingGroups[0].$1"
}

of_host() {
  aws ecs describe-container-instances --cluster "$cluster" --container-instances "$1" --output text \
    --query "containerInstances[0].$2"
}

of_task() {
  aws ecs describe-tasks --cluster "$cluster" --tasks "$1" --output text --query "tasks[0].$2"
}

task_has() { [[ $(of_task "$1" "$2") == "$3" ]]; }

first_in() { of_group "Instances[?LifecycleState=='$1'] | [0].InstanceId"; }

has_one_in() { [[ $(first_in "$1") == i-* ]]; }

is_at_rest() {
  local sizes
  sizes=$(of_group "[DesiredCapacity, length(Instances), length(Instances[?LifecycleState=='InService'])]")
  [[ $sizes == 2$'\t'2$'\t'2 ]]
}

has_three() { [[ $(of_group 'length(Instances)') == 3 ]]; }

service_task() {
  aws ecs list-tasks --cluster "$cluster" --service-name "$service" --query 'taskArns[0]' --output text
}

set_status() {
  aws ecs update-container-instances-state --cluster "$cluster" --container-instances "$1" --status "$2" \
    --output text --query 'containerInstances[0].[version, sum([runningTasksCount, pendingTasksCount])]'
}

terminate() {
  aws autoscaling terminate-instance-in-auto-scaling-group --instance-id "$1" "--$2-decrement-desired-capacity" >/dev/null
}

add_hook() {
  scaling put-lifecycle-hook --lifecycle-hook-name "try-it-$1" --lifecycle-transition "autoscaling:EC2_INSTANCE_$1" \
    --heartbeat-timeout 900 --default-result CONTINUE
}

# Deleting a hook ends its waits.
remove_hook() { scaling delete-lifecycle-hook --lifecycle-hook-name "try-it-$1"; }

roll_back() { changeover rollback "$group" >&2; }

observe_rollback() { answer "May the stack roll a launch template back?" roll_back; }

observe_stale_reads() {
  local size seen old=0
  for size in 3 4 5 6 2; do
    scaling update-auto-scaling-group --max-size "$size"
    seen=$(of_group MaxSize)
    [[ $seen == "$size" ]] || old=$((old + 1))
  done
  echo "How many reads of a group, each just after a write, were stale? $old of 5"
}

observe_draining() {
  local task host before reply wanted
  task=$(service_task)
  host=$(of_task "$task" containerInstanceArn)
  aws ecs update-task-protection --cluster "$cluster" --tasks "$task" --protection-enabled \
    --expires-in-minutes 5 >/dev/null
  before=$(of_host "$host" version)
  reply=$(set_status "$host" DRAINING)
  answer "Does the reply to DRAINING have a higher version?" [ "${reply%$'\t'*}" -gt "$before" ]
  answer "Does it count the instance's tasks?" [ "${reply#*$'\t'}" -gt 0 ]
  sleep 180
  wanted=$(of_task "$task" desiredStatus)
  answer "Does a protected task hold a drain up?" [ "$wanted" = RUNNING ]
  set_status "$host" ACTIVE >/dev/null
}

# As process 1, sleep ignores the signal to stop, so ECS takes 30 s to end it.
start_slow_task() {
  aws ecs run-task --cluster "$cluster" --task-definition "$(of_task "$(service_task)" taskDefinitionArn)" \
    --overrides '{"containerOverrides": [{"name": "web", "command": ["sleep", "3600"]}]}' \
    --query 'tasks[0].taskArn' --output text
}

observe_slow_stop() {
  local task host before told version free="remainingResources[?name=='MEMORY'] | [0].integerValue"
  task=$(start_slow_task)
  must task_has "$task" lastStatus RUNNING
  host=$(of_task "$task" containerInstanceArn)
  before=$(of_host "$host" "$free")
  aws ecs stop-task --cluster "$cluster" --task "$task" >/dev/null
  sleep 10
  told=$(of_host "$host" "[version, $free]")
  if task_has "$task" lastStatus STOPPED; then echo "the task stopped too soon" >&2 && return 1; fi
  answer "Is a task's memory free once it is told to stop?" [ "${told#*$'\t'}" -gt "$before" ]
  must task_has "$task" lastStatus STOPPED
  sleep 10
  version=$(of_host "$host" version)
  # Each event of a container instance has a version of its own.
  answer "Has its container instance an event when it ends?" [ "$version" -gt "${told%$'\t'*}" ]
}

observe_replacement() {
  must is_at_rest
  add_hook TERMINATING
  terminate "$(first_in InService)" no-should
  must has_one_in Terminating:Wait
  answer "Does a replacement launch while a hook holds an instance?" within 9 has_three
  remove_hook TERMINATING
}

observe_launch_hook() {
  local instance reply question="Does a launch hook keep its instance from being terminated?"
  must is_at_rest
  add_hook TERMINATING
  add_hook LAUNCHING
  scaling update-auto-scaling-group --max-size 3 --desired-capacity 3
  must has_one_in Pending:Wait
  instance=$(first_in Pending:Wait)
  scaling suspend-processes --scaling-processes Launch
  if reply=$(terminate "$instance" no-should 2>&1); then
    echo "$question no"
  else
    [[ $reply == *ScalingActivityInProgress* ]] || { echo "$reply" >&2 && return 1; }
    echo "$question yes"
    scaling complete-lifecycle-action --lifecycle-hook-name try-it-LAUNCHING --instance-id "$instance" \
      --lifecycle-action-result ABANDON
    answer "Do termination hooks run after ABANDON?" within 6 has_one_in Terminating:Wait
  fi
  scaling update-auto-scaling-group --desired-capacity 2
  scaling resume-processes --scaling-processes Launch
  remove_hook LAUNCHING
  remove_hook TERMINATING
}

observe_second_decrement() {
  local instance desired
  must is_at_rest
  add_hook TERMINATING
  scaling update-auto-scaling-group --min-size 0
  instance=$(first_in InService)
  terminate "$instance" should
  must has_one_in Terminating:Wait
  terminate "$instance" should || true
  sleep 15
  desired=$(of_group DesiredCapacity)
  answer "Does a repeated termination lower the desired capacity again?" [ "$desired" = 0 ]
  remove_hook TERMINATING
}

# One that fails says so, and the others go on.
observe() {
  local name status
  for name in "$@"; do
    set +e
    (
      set -e
      "observe_$name"
    )
    status=$?
    set -e
    ((status == 0)) || echo "Not seen: ${name//_/ }"
  done
}
