//! The fleet's side of the AWS APIs.

mod balancers;
mod cloud;
mod containers;
mod group_reads;
mod group_writes;
mod hooks;
mod instances;
mod policies;
mod refusals;
mod resources;
mod services;
mod ssm;
mod tasks;
mod templates;

use serde_json::{Value, json};

pub(super) use self::refusals::Refusals;
use super::{Fleet, TRAIL_EVENT, without_nulls};
use crate::api::{ACCOUNT, ApiError, Input, REGION, Service};
use crate::scenario::TrailEvents;
use crate::time::Moment;

type Reply = Result<Value, ApiError>;

/// The reason that ECS gives for an unknown item of a batch.
const MISSING: &str = "MISSING";

impl Fleet {
    pub(crate) fn refill_rate_limits(&mut self) {
        self.refusals.buckets.clear();
    }

    pub(crate) fn refuse_if_failing(&self, operation: &str) -> Result<(), ApiError> {
        self.refusals
            .failure(operation, self.now)
            .filter(|error| error.code != MISSING)
            .cloned()
            .map_or(Ok(()), Err)
    }

    /// Answers one API call. An eventually consistent read shows the state of `staleness_ms` ago.
    pub fn call(&mut self, service: Service, operation: &str, input: &Value, staleness_ms: u64) -> Reply {
        self.refuse_if_failing(operation)?;
        self.refusals.take_token(service, operation, &self.aws, self.now)?;
        let reply = self.dispatch(service, operation, input, Moment(self.now.0.saturating_sub(staleness_ms)));
        self.advance(self.now);
        reply
    }

    pub(super) fn dispatch(
        &mut self,
        service: Service,
        operation: &str,
        value: &Value,
        seen: Moment,
    ) -> Reply {
        use Service::{AutoScaling, CloudFormation, CloudTrail, CloudWatch, Ec2, Ecs, Elb, ElbV2, Ssm};
        let input = &Input::new(service, value);
        let reply = match (service, operation) {
            (AutoScaling, "DescribeAutoScalingGroups") => self.describe_groups(input, seen),
            (AutoScaling, "DescribeAutoScalingInstances") => self.describe_members(input, seen),
            (AutoScaling, "DescribeScalingActivities") => self.describe_activities(input),
            (AutoScaling, "DescribeInstanceRefreshes") => self.describe_refreshes(input),
            (AutoScaling, "DescribePolicies") => self.describe_policies(input),
            (AutoScaling, "DescribeWarmPool") => self.describe_warm_pool(input, seen),
            (AutoScaling, "DescribeLaunchConfigurations") => self.describe_configurations(input),
            (AutoScaling, "DescribeLifecycleHooks") => self.describe_hooks(input),
            (AutoScaling, "PutLifecycleHook") => self.put_hook(input),
            (AutoScaling, "DeleteLifecycleHook") => self.delete_hook(input),
            (AutoScaling, "CompleteLifecycleAction") => self.complete_action(input),
            (AutoScaling, "RecordLifecycleActionHeartbeat") => self.record_heartbeat(input),
            (AutoScaling, "UpdateAutoScalingGroup") => self.update_group(input),
            (AutoScaling, "ExecutePolicy") => self.execute_policy(input),
            (AutoScaling, "SetDesiredCapacity") => self.set_desired_capacity(input),
            (AutoScaling, "TerminateInstanceInAutoScalingGroup") => self.terminate_members(input),
            (AutoScaling, "DisableMetricsCollection") => self.disable_metrics(input),
            (AutoScaling, "SuspendProcesses") => self.set_processes(input, true),
            (AutoScaling, "ResumeProcesses") => self.set_processes(input, false),
            (AutoScaling, "SetInstanceProtection") => self.set_protection(input),
            (AutoScaling, "SetInstanceHealth") => self.set_health(input),
            (AutoScaling, "EnterStandby") => self.enter_standby(input),
            (AutoScaling, "ExitStandby") => self.exit_standby(input),
            (AutoScaling, "CreateOrUpdateTags") => self.tag_groups(input, true),
            (AutoScaling, "DeleteTags") => self.tag_groups(input, false),
            (Ecs, "ListClusters") => self.list_clusters(input),
            (Ecs, "DescribeCapacityProviders") => self.describe_providers(input),
            (Ecs, "ListContainerInstances") => self.list_hosts(input, seen),
            (Ecs, "DescribeContainerInstances") => self.describe_hosts(input, seen),
            (Ecs, "UpdateContainerInstancesState") => self.update_hosts(input),
            (Ecs, "PutAttributes") => self.set_attributes(input, true),
            (Ecs, "DeleteAttributes") => self.set_attributes(input, false),
            (Ecs, "ListTasks") => self.list_tasks(input, seen),
            (Ecs, "DescribeTasks") => self.describe_tasks(input, seen),
            (Ecs, "StopTask") => self.request_stop(input),
            (Ecs, "GetTaskProtection") => self.get_task_protection(input),
            (Ecs, "ListServices") => self.list_services(input),
            (Ecs, "DescribeServices") => self.describe_services(input, seen),
            (Ecs, "DescribeTaskDefinition") => self.describe_definition(input),
            (Ec2, "DescribeInstances") => self.describe_instances(input, seen),
            (Ec2, "DescribeInstanceAttribute") => self.describe_attribute(input, seen),
            (Ec2, "DescribeInstanceTypes") => instances::describe_types(input),
            (Ec2, "DescribeInstanceTypeOfferings") => self.describe_offerings(input),
            (Ec2, "ModifyInstanceAttribute") => self.modify_attribute(input),
            (Ec2, "StartInstances") => self.start_instances(input),
            (Ec2, "StopInstances") => self.power_off_instances(input, false),
            (Ec2, "TerminateInstances") => self.power_off_instances(input, true),
            (Ec2, "CreateTags") => self.tag_instances(input, true),
            (Ec2, "DeleteTags") => self.tag_instances(input, false),
            (Ec2, "DescribeLaunchTemplates") => self.describe_templates(input),
            (Ec2, "DescribeLaunchTemplateVersions") => self.describe_versions(input),
            (Ec2, "CreateLaunchTemplateVersion") => self.create_version(input),
            (Elb, "DescribeInstanceHealth") => self.describe_instance_health(input, seen),
            (Elb, "RegisterInstancesWithLoadBalancer") => self.register_instances(input, true),
            (Elb, "DeregisterInstancesFromLoadBalancer") => self.register_instances(input, false),
            (Elb, "DescribeLoadBalancerAttributes") => self.describe_classic_attributes(input),
            (ElbV2, "DescribeTargetGroupAttributes") => self.describe_target_group_attributes(input),
            (ElbV2, "DescribeTargetGroups") => self.describe_target_groups(input),
            (ElbV2, "DescribeTargetHealth") => self.describe_target_health(input, seen),
            (ElbV2, "RegisterTargets") => self.register_targets(input, true),
            (ElbV2, "DeregisterTargets") => self.register_targets(input, false),
            (Ssm, "SendCommand") => self.send_command(input),
            (Ssm, "GetCommandInvocation") => self.get_invocation(input, seen),
            (Ssm, "ListCommandInvocations") => self.list_invocations(input, seen),
            (CloudWatch, "DescribeAlarms") => self.describe_alarms(input),
            (CloudWatch, "DescribeAlarmHistory") => self.describe_alarm_history(input),
            (CloudFormation, "DescribeStackResource") => self.describe_stack_resource(input),
            (CloudFormation, "GetTemplate") => self.get_template(input),
            (CloudTrail, "DescribeTrails") => self.describe_trails(input),
            (CloudTrail, "GetEventSelectors") => self.get_event_selectors(input),
            (CloudTrail, "GetTrailStatus") => self.get_trail_status(input),
            _ => Err(ApiError::not_modelled(format_args!("{operation} of {service:?}"))),
        }?;
        input.finish()?;
        if service == AutoScaling && !operation.starts_with("Describe") {
            self.log_call("autoscaling", operation, as_logged("", value), Value::Null);
        }
        Ok(without_nulls(reply))
    }

    pub(super) fn log_call(&mut self, service: &str, operation: &str, request: Value, response: Value) {
        if self.aws.cloudtrail && matches!(self.aws.trail_events, TrailEvents::All | TrailEvents::Writes) {
            let detail = self.logged_call(service, operation, request, response);
            self.announce(&format!("aws.{service}"), TRAIL_EVENT, Vec::new(), detail);
        }
    }

    pub(super) fn logged_call(
        &self,
        service: &str,
        operation: &str,
        request: Value,
        response: Value,
    ) -> Value {
        json!({
            "eventVersion": "1.08",
            "userIdentity": { "type": "AssumedRole", "accountId": ACCOUNT },
            "eventTime": format!("{:.0}", self.now.timestamp()),
            "eventSource": format!("{service}.amazonaws.com"),
            "eventName": operation,
            "awsRegion": REGION,
            "requestParameters": request,
            "responseElements": response,
            "eventType": "AwsApiCall",
            "readOnly": false,
        })
    }
}

/// CloudTrail starts Auto Scaling's parameter names in lower case, and writes sizes as numbers.
fn as_logged(key: &str, value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| as_logged(key, item)).collect(),
        Value::Object(members) => {
            let lowered = |key: &str| {
                key.chars().take(1).flat_map(char::to_lowercase).chain(key.chars().skip(1)).collect()
            };
            Value::Object(
                members.iter().map(|(key, member)| (lowered(key), as_logged(key, member))).collect(),
            )
        }
        Value::String(text) if matches!(key, "MinSize" | "MaxSize" | "DesiredCapacity") => {
            text.parse::<i64>().map_or(Value::Null, Value::from)
        }
        other => other.clone(),
    }
}

/// The id or name at the end of an ARN, or the text itself if it is no ARN.
pub(super) fn last_part(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// How an operation pages: the names of its two parameters, and its usual and largest page.
struct Paging {
    token: &'static str,
    size: &'static str,
    usual: i64,
    most: i64,
}

impl Paging {
    const fn records(usual: i64, most: i64) -> Self {
        Self { token: "NextToken", size: "MaxRecords", usual, most }
    }

    const fn results(usual: i64, most: i64) -> Self {
        Self { token: "NextToken", size: "MaxResults", usual, most }
    }

    const fn ecs(usual: i64) -> Self {
        Self { token: "nextToken", size: "maxResults", usual, most: 100 }
    }

    /// The position at which the requested page starts.
    fn start(&self, input: &Input) -> Result<usize, ApiError> {
        let position = |token: &str| token.strip_prefix("page-")?.parse().ok();
        input.str(self.token).map_or(Some(0), position).ok_or_else(|| input.invalid("The token is invalid."))
    }

    /// Cuts a page from items with rising positions. A token holds a position and not a count, so
    /// that an item which goes away between two pages hides no other.
    fn page<T>(
        &self,
        input: &Input,
        items: impl IntoIterator<Item = (usize, T)>,
    ) -> Result<(Vec<T>, Option<String>), ApiError> {
        let (start, size) = (self.start(input)?, input.int(self.size)?.unwrap_or(self.usual));
        if !(1..=self.most).contains(&size) {
            return Err(input.invalid(format!("{} must be between 1 and {}.", self.size, self.most)));
        }
        let mut rest = items.into_iter().skip_while(|(position, _)| *position < start);
        let page = rest.by_ref().take(size as usize).map(|(_, item)| item).collect();
        Ok((page, rest.next().map(|(position, _)| format!("page-{position}"))))
    }
}

fn at_most<'a>(input: &Input<'a>, key: &str, most: usize) -> Result<Vec<&'a str>, ApiError> {
    let items = input.list(key);
    if items.len() > most {
        return Err(input.invalid(format!("{key} can have at most {most} items.")));
    }
    Ok(items)
}

fn one_to<'a>(input: &Input<'a>, key: &str, most: usize) -> Result<Vec<&'a str>, ApiError> {
    let items = at_most(input, key, most)?;
    if items.is_empty() { Err(input.invalid(format!("{key} cannot be empty."))) } else { Ok(items) }
}

/// An empty selection selects everything.
fn selects(selection: &[&str], name: &str) -> bool {
    selection.is_empty() || selection.contains(&name)
}

fn epoch_seconds(time: jiff::Timestamp) -> Value {
    json!(time.as_millisecond() as f64 / 1000.0)
}

/// Builds a reply around a list without copying the list, which `json!` would do.
fn listing(
    key: &str,
    items: impl IntoIterator<Item = Value>,
    token_key: &str,
    token: Option<String>,
) -> Value {
    [(key, items.into_iter().collect()), (token_key, Value::from(token))].into_iter().collect()
}
