//! A discrete-event model of Auto Scaling, ECS, EC2 and the services around them.
//!
//! It is synchronous and deterministic for a seed. It measures harm from its own side, and of
//! changeover it knows only the names below.

mod actors;
mod alarms;
mod apply;
mod calls;
mod catalogue;
mod counts;
mod deployment;
mod fate;
mod group;
mod history;
mod hooks;
mod host;
mod instance;
mod launch;
mod listing;
mod measure;
mod policy;
mod promises;
mod replacement;
mod report;
mod room;
mod scaling;
mod scheduler;
mod scripts;
mod setup;
mod stage;
mod task;
mod warm_pool;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde_json::Value;

pub(crate) use catalogue::InstanceType;
pub(crate) use promises::InvariantChecker;
pub use report::{
    Answer, GroupView, Happening, InstanceView, Kind, Notice, Phase, Resource, ServiceView, Snapshot,
};

use crate::api::{ACCOUNT, REGION};
use crate::scenario::Aws;
use crate::time::{Moment, SECOND};

const DRAIN_HOOK: &str = "changeover-drain";
const DRAIN_HOOK_TAG: &str = "changeover:hook";
const CORDON: &str = "changeover.cordoned";
pub(crate) const TRAIL_EVENT: &str = "AWS API Call via CloudTrail";
const SIGNAL_TAG: &str = "changeover:signal";
const ME_LAST: &str = "changeover:last";

const ECS_REACTION: u64 = 2 * SECOND;

/// A typed position in one of the fleet's lists. Nothing is ever removed from those.
macro_rules! position {
    ($name:ident, $item:ty) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        struct $name(usize);

        impl Index<$name> for Vec<$item> {
            type Output = $item;

            fn index(&self, position: $name) -> &$item {
                &self.as_slice()[position.0]
            }
        }

        impl IndexMut<$name> for Vec<$item> {
            fn index_mut(&mut self, position: $name) -> &mut $item {
                &mut self.as_mut_slice()[position.0]
            }
        }
    };
}

position!(GroupId, group::Group);
position!(InstanceId, instance::Instance);
position!(TemplateId, launch::Template);
position!(ClusterId, host::Cluster);
position!(HostId, host::Host);
position!(ServiceId, scheduler::Service);
position!(DefinitionId, task::Definition);
position!(TaskId, task::Task);

/// Something that will happen by itself. Timers are never cancelled: each checks that it still applies.
enum Due {
    Reconcile(GroupId),
    Launch { group: GroupId, units: u32 },
    Upkeep,
    Boot { instance: InstanceId, start: u32, step: instance::BootStep },
    Stopped(InstanceId),
    Reclaim(InstanceId),
    HealthCheck(InstanceId),
    Expire(InstanceId),
    Deregistered(InstanceId),
    Leave(InstanceId),
    Standby(InstanceId),
    HookTimeout { instance: InstanceId, token: String },
    HookAnswer { instance: InstanceId, token: String },
    Schedule(ServiceId),
    BreakCircuit(ServiceId, DefinitionId),
    TendHost(HostId),
    StartDaemons(HostId),
    Reconnect(HostId),
    RuntimeRecovers(HostId),
    Task(TaskId, task::Step),
    Forget(TaskId),
    CommandEnds { command: String, instance: InstanceId },
}

#[derive(Default)]
pub struct Fleet {
    now: Moment,
    random: Random,
    aws: Aws,
    /// Building the starting fleet sends no events.
    is_setting_up: bool,
    /// The second part of the key keeps timers of one moment in the order that they were set.
    timers: BTreeMap<(Moment, u64), Due>,
    timers_set: u64,

    groups: Vec<group::Group>,
    instances: Vec<instance::Instance>,
    instances_by_id: BTreeMap<String, InstanceId>,
    instances_by_name: BTreeMap<String, InstanceId>,
    sources: launch::Sources,

    clusters: Vec<host::Cluster>,
    hosts: Vec<host::Host>,
    hosts_by_id: BTreeMap<String, HostId>,
    services: Vec<scheduler::Service>,
    definitions: Vec<task::Definition>,
    tasks: Vec<task::Task>,
    tasks_by_id: BTreeMap<String, TaskId>,

    alarms: BTreeMap<String, alarms::Alarm>,
    scripts: scripts::Scripts,
    refusals: calls::Refusals,
    /// Until when each zone has no capacity.
    zone_outages: [Moment; group::MAX_ZONES],

    tally: measure::Tally,
    last_change: Moment,
    notices: Vec<Notice>,
    timeline: Vec<Happening>,
}

impl Fleet {
    pub fn next_due(&self) -> Option<Moment> {
        self.timers.first_key_value().map(|((at, _), _)| *at)
    }

    /// Lets everything happen that is due by `to`.
    pub fn advance(&mut self, to: Moment) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= to) {
            let ((at, _), due) = timer.remove_entry();
            self.now = at;
            self.happen(due);
        }
        self.now = self.now.max(to);
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn take_timeline(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.timeline)
    }

    /// Failing launches and crashing tasks can go on for ever, so they do not count as change.
    pub fn last_change(&self) -> Moment {
        self.last_change
    }

    fn happen(&mut self, due: Due) {
        match due {
            Due::Reconcile(group) => self.reconcile(group),
            Due::Launch { group, units } => self.fill_gap(group, units),
            Due::Upkeep => self.upkeep(),
            Due::Boot { instance, start, step } => self.boot(instance, start, step),
            Due::Stopped(instance) => self.finish_stopping(instance),
            Due::Reclaim(instance) => self.terminate_machine(instance),
            Due::HealthCheck(instance) => self.check_health(instance),
            Due::Expire(instance) => self.expire(instance),
            Due::Deregistered(instance) => self.start_termination_hooks(instance),
            Due::Leave(instance) => self.leave_group(instance),
            Due::Standby(instance) => self.reach_standby(instance),
            Due::HookTimeout { instance, token } => self.time_out(instance, &token),
            Due::HookAnswer { instance, token } => self.complete(instance, &token, hooks::Ending::CONTINUED),
            Due::Schedule(service) => self.schedule(service),
            Due::BreakCircuit(service, revision) => self.break_circuit(service, revision),
            Due::TendHost(host) => self.tend(host),
            Due::StartDaemons(host) => self.start_daemons(host),
            Due::Reconnect(host) => self.reconnect(host),
            Due::RuntimeRecovers(host) => self.set_impaired(host, false),
            Due::Task(task, step) => self.step_task(task, step),
            Due::Forget(task) => self.forget(task),
            Due::CommandEnds { command, instance } => self.end_command(&command, instance),
        }
    }

    fn after(&mut self, millis: u64, due: Due) {
        self.timers_set += 1;
        self.timers.insert((self.now + millis, self.timers_set), due);
    }

    fn announce(&mut self, source: &str, detail_type: &str, resources: Vec<String>, detail: Value) {
        let (source, detail_type) = (source.to_owned(), detail_type.to_owned());
        self.notices.push(Notice::Bus { source, detail_type, resources, detail: without_nulls(detail) });
    }

    fn note(&mut self, group: Option<GroupId>, instance: Option<InstanceId>, kind: Kind) {
        if kind != Kind::LaunchFailed {
            self.last_change = self.now;
        }
        let instance = instance.map(|instance| &self.instances[instance]);
        self.timeline.push(Happening {
            at: self.now,
            group: group.map(|group| self.groups[group].spec.name.clone()),
            instance: instance.map(|instance| instance.name.clone()),
            instance_id: instance.map(|instance| instance.id.clone()),
            kind,
        });
    }

    fn note_instance(&mut self, instance: InstanceId, kind: Kind) {
        self.note(self.instances[instance].group, Some(instance), kind);
    }
}

struct Random(fastrand::Rng);

impl Default for Random {
    fn default() -> Self {
        Self(fastrand::Rng::with_seed(0))
    }
}

impl Random {
    fn id(&mut self, prefix: &str) -> String {
        format!("{prefix}-0{:016x}", self.0.u64(..))
    }

    fn deployment(&mut self) -> String {
        format!("ecs-svc/{:019}", self.0.u64(..u64::MAX / 2))
    }

    fn hex(&mut self) -> String {
        format!("{:032x}", self.0.u128(..))
    }

    fn uuid(&mut self) -> String {
        let hex = self.hex();
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    fn draw(&mut self, period: crate::scenario::Period) -> u64 {
        period.draw(&mut self.0)
    }
}

fn arn(service: &str, resource: impl std::fmt::Display) -> String {
    format!("arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}")
}

fn zone_name(zone: usize) -> String {
    format!("{REGION}{}", char::from(b'a' + zone as u8))
}

fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(members) = &mut value {
        members.retain(|_, member| !member.is_null());
    }
    value
}
