//! The simulated fleet, driven through its API with no product code.

mod actors;
mod any_order;
mod auto_scaling;
mod ec2;
mod ecs;
mod harm;
mod limits;
mod scenario_files;
mod services;

use std::collections::VecDeque;

use changeover_sim::api::{ApiError, Service};
use changeover_sim::fleet::{Fleet, Notice};
use changeover_sim::scenario::{Action, Scenario};
use changeover_sim::time::{Moment, SECOND};
use serde_json::{Value, json};

const HOOK: &str = "changeover-drain";

/// A group `web` with these further lines, and whatever tables follow them.
fn web(desired: u32, rest: &str) -> Run {
    Run::new(&format!("[[group]]\nname = 'web'\ndesired = {desired}\n{rest}"))
}

/// A group `web` in the cluster `prod`, with a service `api` that has these further lines.
fn cluster(desired: u32, group: &str, count: u32, rest: &str) -> Run {
    let service = format!("[[service]]\nname = 'api'\ncluster = 'prod'\ncount = {count}");
    web(desired, &format!("cluster = 'prod'\n{group}\n{service}\n{rest}"))
}

struct Run {
    fleet: Fleet,
    now: Moment,
    starting: Vec<(String, String)>,
    events: VecDeque<(Moment, Action)>,
}

impl Run {
    fn new(text: &str) -> Self {
        let scenario = Scenario::parse(text).unwrap_or_else(|error| panic!("{error}"));
        let fleet = Fleet::new(&scenario, scenario.seed).unwrap();
        let starting = fleet.snapshot().instances.into_iter().map(|it| (it.name, it.id)).collect();
        let events = scenario.events.into_iter().map(|it| (Moment(it.at.longest()), it.action)).collect();
        Self { fleet, now: Moment(0), starting, events }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + seconds * SECOND;
        while let Some((at, action)) = self.events.pop_front_if(|(at, _)| *at <= self.now) {
            self.fleet.advance(at);
            self.fleet.apply(&action).unwrap();
        }
        self.fleet.advance(self.now);
    }

    /// Carries out an event now. It is given as its `do` and its other keys.
    fn act(&mut self, action: &str, settings: Value) {
        self.fleet.apply(&serde_json::from_value(json!({ action: settings })).unwrap()).unwrap();
    }

    fn id(&self, name: &str) -> String {
        let powered = self.fleet.snapshot().instances.into_iter().map(|it| (it.name, it.id));
        self.starting.iter().cloned().chain(powered).find(|(it, _)| it == name).unwrap().1
    }

    fn call(&mut self, service: Service, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.fleet.call(service, operation, &input, 0)
    }

    /// A call on the group `web`.
    fn scaling(&mut self, operation: &str, mut input: Value) -> Result<Value, ApiError> {
        input["AutoScalingGroupName"] = json!("web");
        self.call(Service::AutoScaling, operation, input)
    }

    /// A call on the cluster `prod`.
    fn ecs(&mut self, operation: &str, mut input: Value) -> Value {
        input["cluster"] = json!("prod");
        self.call(Service::Ecs, operation, input).unwrap()
    }

    fn group(&mut self) -> Value {
        let reply = self.call(Service::AutoScaling, "DescribeAutoScalingGroups", json!({}));
        reply.unwrap()["AutoScalingGroups"][0].clone()
    }

    fn state(&mut self, name: &str) -> Value {
        let input = json!({ "InstanceIds": [self.id(name)] });
        let reply = self.call(Service::AutoScaling, "DescribeAutoScalingInstances", input);
        reply.unwrap()["AutoScalingInstances"][0]["LifecycleState"].clone()
    }

    fn put_hook(&mut self) {
        let hook = json!({
            "LifecycleHookName": HOOK,
            "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
            "HeartbeatTimeout": "1800",
            "NotificationTargetARN": "topic",
            "RoleARN": "role",
        });
        self.scaling("PutLifecycleHook", hook).unwrap();
    }

    fn terminate(&mut self, name: &str, decrement: bool) -> Result<Value, ApiError> {
        let input = json!({ "InstanceId": self.id(name), "ShouldDecrementDesiredCapacity": decrement });
        self.call(Service::AutoScaling, "TerminateInstanceInAutoScalingGroup", input)
    }

    fn release(&mut self, name: &str) -> Result<Value, ApiError> {
        let input = json!({ "LifecycleHookName": HOOK, "InstanceId": self.id(name), "LifecycleActionResult": "CONTINUE" });
        self.scaling("CompleteLifecycleAction", input)
    }

    /// The container instance that is listed first for an instance.
    fn host(&mut self, name: &str) -> Value {
        let filter = format!("ec2InstanceId == {}", self.id(name));
        self.ecs("ListContainerInstances", json!({ "filter": filter }))["containerInstanceArns"][0].take()
    }

    fn set_status(&mut self, name: &str, status: &str) {
        let input = json!({ "containerInstances": [self.host(name)], "status": status });
        assert_eq!(self.ecs("UpdateContainerInstancesState", input)["failures"], json!([]));
    }

    /// `GROUP LAST-STATUS` of each task on an instance that has this desired status.
    fn tasks(&mut self, name: &str, desired: &str) -> Vec<String> {
        let input = json!({ "containerInstance": self.host(name), "desiredStatus": desired });
        let arns = self.ecs("ListTasks", input)["taskArns"].take();
        if arns == json!([]) {
            return Vec::new();
        }
        let tasks = self.ecs("DescribeTasks", json!({ "tasks": arns }));
        let line = |task: &Value| format!("{} {}", text(&task["group"]), text(&task["lastStatus"]));
        items(&tasks["tasks"]).iter().map(line).collect()
    }

    /// The details of the events of one type since the last look.
    fn events(&mut self, wanted: &str) -> Vec<Value> {
        let details = self.fleet.take_notices().into_iter().filter_map(|notice| match notice {
            Notice::Bus { detail_type, detail, .. } if detail_type == wanted => Some(detail),
            _ => None,
        });
        details.collect()
    }

    /// Asserts parts of the result, written as the lines of an `[expect]` table.
    #[track_caller]
    fn expect(&mut self, lines: &str) {
        let scenario = Scenario::parse(&format!("[expect]\n{}", lines.replace(';', "\n"))).unwrap();
        let misses = changeover_sim::expect::judge(&scenario, &self.fleet.result().into());
        if !misses.is_empty() {
            self.fleet.take_timeline().iter().for_each(|it| println!("{} {it}", it.at));
            panic!("{:#?}", misses.iter().map(ToString::to_string).collect::<Vec<_>>());
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
