//! The simulator's checks notice a careless tool that stands in changeover's place.

use changeover_sim::time::{MINUTE, Moment};
use changeover_sim::{Code, Connection, Failure, Simulation};
use changeover_tests::{Options, scenario};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

const FLEET: &str = r#"
until = "20m"

[[group]]
name = "web"
desired = 3
min = 0
max = 6
cluster = "prod"
suspended = ["AZRebalance"]
tags = { "changeover:mode" = "roll" }
hook = [{ name = "changeover-drain", timeout = "10m", default-result = "CONTINUE" }]

[[group]]
name = "other"
desired = 1

[[task]]
family = "export"
on = "web/1"
runs = "forever"
"#;

/// Its functions do nothing but give this reply, and each command line is a call to Auto Scaling or SNS.
struct Careless(Connection, Box<dyn Fn(Moment) -> Value>);

impl Code for Careless {
    fn invoke(&self, _: usize, _: Value) -> LocalBoxFuture<'static, Result<Value, Failure>> {
        std::future::ready(Ok(self.1(self.0.moment()))).boxed_local()
    }

    fn run(&self, line: &str) -> LocalBoxFuture<'static, Result<String, String>> {
        let connection = self.0.clone();
        let (service, version) =
            if line.starts_with("Publish") { ("sns", "2010-03-31") } else { ("autoscaling", "2011-01-01") };
        let request = changeover_sim::wire::Request {
            path: "/".into(),
            authorization: format!("Credential=key/20260105/us-east-1/{service}/aws4_request"),
            content_type: "application/x-www-form-urlencoded".into(),
            body: format!("Version={version}&Action={line}").into_bytes(),
            ..Default::default()
        };
        async move {
            let reply = connection.send(&request).await.unwrap();
            assert!(reply.status().is_success(), "{}", String::from_utf8_lossy(reply.body()));
            Ok(String::new())
        }
        .boxed_local()
    }
}

/// Too far apart to race, and all before the first check that the group was restored.
const SECONDS: [u32; 3] = [100, 230, 290];

fn broken_by(events: &[&str]) -> Vec<String> {
    broken_in(FLEET, events, "Idle")
}

/// Each execution goes to the state `step`, time after time.
fn broken_in(fleet: &str, events: &[&str], step: &'static str) -> Vec<String> {
    broken_with(fleet, events, move |_| step)
}

fn broken_with(fleet: &str, events: &[&str], step: impl Fn(Moment) -> &'static str + 'static) -> Vec<String> {
    let event = |(at, event)| format!("[[event]]\nat = '{at}s'\n{event}\n");
    let text = fleet.to_owned() + &SECONDS.iter().zip(events).map(event).collect::<String>();
    let stack = changeover::simulation::stack();
    let mut simulation = Simulation::new(&scenario(&text), stack, Options::default()).unwrap();
    let reply =
        move |now| json!({ "group": "web", "step": step(now), "status": "all is well", "seconds": 60 });
    simulation.deploy(Careless(simulation.connection(), Box::new(reply)));
    let outcome = simulation.run();
    let broken: Vec<String> = serde_json::from_value(outcome.result["broken"].clone()).unwrap();
    assert_eq!(outcome.misses.is_empty(), broken.is_empty());
    broken
}

fn call(action: &str, group: &str, parameters: &str) -> String {
    format!("do = 'run'\ncommand = '{action}&AutoScalingGroupName={group}&{parameters}'")
}

#[track_caller]
fn assert_breaks(events: &[&str], promise: &str, words: &str) {
    let broken = broken_by(events);
    assert!(broken.iter().any(|line| line.starts_with(promise) && line.contains(words)), "{broken:?}");
}

#[track_caller]
fn assert_only(broken: &[String], promise: &str) {
    assert!(matches!(broken, [only] if only.starts_with(promise)), "{broken:?}");
}

const END_BUSY_INSTANCE: &str = "do = 'terminate'\ninstance = 'web/1'";

#[test]
fn letting_a_busy_instance_go_breaks_the_first_promise() {
    let unhook = call("DeleteLifecycleHook", "web", "LifecycleHookName=changeover-drain");
    assert_breaks(&[END_BUSY_INSTANCE, &unhook], "P1", "lost its hook");
    assert_breaks(&[END_BUSY_INSTANCE], "P1", "no heartbeat");
}

#[test]
fn holding_an_empty_instance_breaks_the_second() {
    assert_breaks(&["do = 'terminate'\ninstance = 'web/2'"], "P2", "web/2");
}

#[test]
fn shrinking_a_group_breaks_its_floor_and_its_batch_and_leaves_a_debt() {
    let shrink = call("SetDesiredCapacity", "web", "DesiredCapacity=1");
    assert_breaks(&[&shrink], "P3", "1 serving, below its floor of 3");
    assert_breaks(&[&shrink], "P4", "2 draining, above its batch of 1");
    assert_breaks(&[&shrink], "P5", "desired 1");
}

#[test]
fn leaving_a_process_suspended_breaks_the_fifth() {
    assert_breaks(&[&call("SuspendProcesses", "web", "ScalingProcesses.member.1=Launch")], "P5", "Launch");
}

#[test]
fn an_extra_instance_breaks_the_fifth_unless_it_is_needed_and_reported() {
    let stack = changeover::simulation::stack();
    let topic = &stack.outputs["AlertTopic"];
    let alert =
        format!("do = 'run'\ncommand = 'Publish&TopicArn={topic}&Message=web:+keeps+1+extra+instance'");
    let grow = call("SetDesiredCapacity", "web", "DesiredCapacity=4");
    let idle = FLEET.replace("cluster = \"prod\"", "cluster = 'prod'\nboot = '30s'");
    let lost = idle.replace("desired = 1", "desired = 1\ncluster = 'prod'\nsuspended = ['Launch']");
    let full = format!(
        "{lost}[[service]]\nname = 'big'\ncluster = 'prod'\ncount = 4\nmemory = 3072\n[[event]]\nat = '1m'\ndo = 'power-off'\ninstance = 'other/1'\n"
    );
    assert_eq!(broken_in(&full, &[&grow, &alert], "Idle"), [""; 0]);
    assert_only(&broken_in(&full, &[&grow], "Idle"), "P5");
    let broken = broken_in(&idle, &[&grow, &alert], "Idle");
    assert!(broken.iter().any(|line| line.starts_with("P5") && line.contains("fit elsewhere")), "{broken:?}");
}

#[test]
fn undoing_the_owners_change_breaks_the_sixth() {
    let [surge, restore] = ["MaxSize=7", "MaxSize=6"].map(|size| call("UpdateAutoScalingGroup", "web", size));
    assert_eq!(broken_by(&[&surge, &restore]), [""; 0]);
    assert_breaks(&[&surge, "do = 'resize'\ngroup = 'web'\nmax = 9", &restore], "P6", "max 9");
    assert_breaks(
        &[&call("ResumeProcesses", "web", "ScalingProcesses.member.1=AZRebalance")],
        "P6",
        "resumed",
    );
}

const START: &str = "do = 'start-execution'\ngroup = 'web'";

#[test]
fn two_executions_at_once_break_the_seventh() {
    assert_eq!(broken_in(FLEET, &[START], "Replace"), [""; 0]);
    assert_only(&broken_in(FLEET, &[START, START], "Replace"), "P7");
}

#[test]
fn success_with_an_outdated_instance_breaks_the_ninth() {
    assert_eq!(broken_in(FLEET, &[START], "Succeeded"), [""; 0]);
    assert_only(&broken_in(FLEET, &["do = 'update-launch'\ngroup = 'web'", START], "Succeeded"), "P9");
}

#[test]
fn failing_and_leaving_the_flawed_image_breaks_the_tenth() {
    let flawed = "do = 'update-launch'\ngroup = 'web'\nflaw = 'no-agent'";
    let touch = call("UpdateAutoScalingGroup", "web", "MaxSize=7");
    let broken =
        broken_with(
            FLEET,
            &[flawed, START, &touch],
            |now| if now.0 < 6 * MINUTE { "Replace" } else { "Failed" },
        );
    assert!(
        broken.iter().any(|line| line.starts_with("P10") && line.contains("still launches")),
        "{broken:?}"
    );
}

#[test]
fn a_silent_wait_after_the_faults_breaks_convergence() {
    let fleet = FLEET.replace("until = \"20m\"", "until = '2h'\nfaults = { until = '1m' }");
    assert_only(&broken_in(&fleet, &[START], "Replace"), "Convergence");
}

#[test]
fn touching_an_untagged_group_breaks_the_eighth() {
    assert_breaks(&[&call("UpdateAutoScalingGroup", "other", "MaxSize=2")], "P8", "other");
}

#[test]
fn what_others_do_is_not_held_against_it() {
    let power_off = "do = 'power-off'\ninstance = 'web/1'";
    let grow = "do = 'resize'\ngroup = 'web'\ndesired = 5";
    let broken = broken_by(&[power_off, grow]);
    // The dead machine still passes through the hook, which this tool never answers.
    assert_only(&broken, "P2");
}
