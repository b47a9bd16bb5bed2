//! An EC2 instance: its power, its boot, and its place in a group.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::json;

use super::counts::Counts;
use super::history::History;
use super::hooks::Action;
use super::launch::Origin;

use super::room::Room;
use super::stage::Stage;
use super::{ClusterId, Due, Fleet, GroupId, HostId, InstanceId, Kind, SIGNAL_TAG, arn};
use crate::scenario::{Flaw, Node, Period, Tags, Trait};
use crate::time::{MINUTE, Moment, SECOND, seconds};

const FIRST_ADDRESS: u32 = Ipv4Addr::new(127, 1, 0, 1).to_bits();
const TIME_TO_STOP: u64 = 30 * SECOND;
const TIME_TO_NOTICE_POWER_LOSS: u64 = MINUTE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Power {
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

impl Power {
    pub fn code_and_name(self) -> (u8, &'static str) {
        match self {
            Self::Pending => (0, "pending"),
            Self::Running => (16, "running"),
            Self::ShuttingDown => (32, "shutting-down"),
            Self::Terminated => (48, "terminated"),
            Self::Stopping => (64, "stopping"),
            Self::Stopped => (80, "stopped"),
        }
    }
}

/// What EC2 shows of an instance, and may show late.
#[derive(Clone)]
pub(super) struct Machine {
    pub power: Power,
    pub power_since: Moment,
    pub launched: Timestamp,
    pub instance_type: String,
    pub tags: Tags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Registration {
    Out { drained_at: Moment },
    In { checked_at: Moment },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BootStep {
    Off,
    Running,
    /// The operating system is up. Auto Scaling calls it InService, and SSM can reach it.
    Up,
    Booted,
}

/// What a read shows of an instance in a group.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Listing {
    pub stage: Stage,
    pub healthy: bool,
    pub protected: bool,
    pub registration: Registration,
    pub progress: BootStep,
    pub is_powered: bool,
    pub answers: bool,
}

pub(super) struct Instance {
    pub id: String,
    pub name: String,
    pub group: Option<GroupId>,
    pub node: Option<Box<Node>>,
    pub cluster: Option<ClusterId>,
    pub zone: usize,
    pub room: Room,
    pub trunked: bool,
    pub origin: Origin,
    pub flaw: Option<Flaw>,
    pub original: bool,
    pub boot_time: Period,

    pub machine: History<Machine>,
    /// How often it was powered on, which tells the timers of one boot from those of an earlier one.
    pub starts: u32,
    pub progress: BootStep,
    pub host: Option<HostId>,

    pub stage: Stage,
    pub in_service_since: Moment,
    pub healthy: bool,
    pub protected: bool,
    pub registration: Registration,
    pub delays_replacement: bool,
    pub actions: Vec<Action>,
    pub activity: Option<usize>,
    pub counted: Counts,
    pub listing: History<Option<Listing>>,
    pub has_ssm_agent: bool,
}

impl Instance {
    pub fn power(&self) -> Power {
        self.machine.now().power
    }

    pub fn is_powered(&self) -> bool {
        matches!(self.power(), Power::Pending | Power::Running)
    }

    pub fn is_destroyed(&self) -> bool {
        matches!(self.power(), Power::ShuttingDown | Power::Terminated)
    }

    pub fn weight(&self) -> u32 {
        self.origin.weight.unwrap_or(1)
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.node.as_ref().is_some_and(|node| node.traits.contains(&wanted))
    }

    /// Whether its own software answers, on its port or to a balancer.
    pub fn answers(&self) -> bool {
        let instance_type = &self.machine.now().instance_type;
        self.progress == BootStep::Booted
            && self.flaw != Some(Flaw::Unhealthy)
            && !self.node.as_ref().is_some_and(|node| node.never_serves.contains(instance_type))
    }

    pub fn arn(&self) -> String {
        arn("ec2", format_args!("instance/{}", self.id))
    }
}

impl InstanceId {
    pub(super) fn address(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST_ADDRESS + self.0 as u32)
    }

    pub(super) fn at(address: Ipv4Addr) -> Option<Self> {
        address.to_bits().checked_sub(FIRST_ADDRESS).map(|index| Self(index as usize))
    }
}

impl Fleet {
    /// Adds an instance that is powered off and in no group.
    pub(super) fn add_instance(
        &mut self,
        name: String,
        origin: Origin,
        zone: usize,
        tags: Tags,
    ) -> InstanceId {
        let id = InstanceId(self.instances.len());
        let machine = Machine {
            power: Power::Stopped,
            power_since: self.now,
            launched: self.now.timestamp(),
            instance_type: origin.instance_type.clone(),
            tags,
        };
        let instance = Instance {
            id: self.random.id("i"),
            name,
            group: None,
            node: None,
            cluster: None,
            zone,
            room: Room::default(),
            trunked: false,
            flaw: self.sources.flaw(&origin).cloned(),
            origin,
            original: false,
            boot_time: Period::default(),
            machine: History::new(self.now, machine),
            starts: 0,
            progress: BootStep::Off,
            host: None,
            stage: Stage::Outside,
            in_service_since: self.now,
            healthy: true,
            protected: false,
            registration: Registration::Out { drained_at: self.now },
            delays_replacement: false,
            actions: Vec::new(),
            activity: None,
            counted: Counts::default(),
            listing: History::new(self.now, None),
            has_ssm_agent: true,
        };
        self.instances_by_id.insert(instance.id.clone(), id);
        self.instances_by_name.insert(instance.name.clone(), id);
        self.instances.push(instance);
        id
    }

    pub(super) fn is_serving(&self, instance: &Instance) -> bool {
        let Some(group) = instance.group.map(|group| &self.groups[group].spec) else {
            return instance.answers();
        };
        let is_asked = group.balancer.is_some() || group.port.is_some();
        instance.stage == Stage::InService
            && instance.progress == BootStep::Booted
            && (instance.answers() || !is_asked)
            && (instance.host.is_some() || instance.cluster.is_none())
            && (matches!(instance.registration, Registration::In { .. }) || group.balancer.is_none())
            && !self.is_drained(instance)
    }

    pub(super) fn set_stage(&mut self, id: InstanceId, stage: Stage) {
        self.instances[id].stage = stage;
        self.recount(id);
    }

    pub(super) fn set_power(&mut self, id: InstanceId, power: Power) {
        let instance = &mut self.instances[id];
        let machine = instance.machine.change(self.now);
        (machine.power, machine.power_since) = (power, self.now);
        let detail = json!({ "instance-id": instance.id, "state": power.code_and_name().1 });
        let resources = vec![instance.arn()];
        self.announce("aws.ec2", "EC2 Instance State-change Notification", resources, detail);
        self.recount(id);
    }

    pub(super) fn power_on(&mut self, id: InstanceId) {
        let instance = &mut self.instances[id];
        instance.starts += 1;
        instance.machine.change(self.now).launched = self.now.timestamp();
        let (start, boot) = (instance.starts, self.random.draw(instance.boot_time));
        if let Some(group) = instance.group {
            self.groups[group].tally.boot_seconds.push(seconds(boot));
        }
        self.set_power(id, Power::Pending);
        for (delay, step) in
            [(boot / 6, BootStep::Running), (boot / 3, BootStep::Up), (boot, BootStep::Booted)]
        {
            self.after(delay, Due::Boot { instance: id, start, step });
        }
    }

    pub(super) fn boot(&mut self, id: InstanceId, start: u32, step: BootStep) {
        let instance = &mut self.instances[id];
        if instance.starts != start || !instance.is_powered() {
            return;
        }
        instance.progress = step;
        self.list(id);
        match (step, self.instances[id].stage) {
            (BootStep::Running, _) => self.set_power(id, Power::Running),
            (BootStep::Up, Stage::Pending) => self.start_launch_hooks(id),
            (BootStep::Up, Stage::Warming) => self.park(id),
            (BootStep::Booted, _) => self.finish_boot(id),
            _ => {}
        }
    }

    pub(super) fn finish_boot(&mut self, id: InstanceId) {
        self.note_instance(id, Kind::Booted);
        let instance = &self.instances[id];
        let signals = instance.group.is_some_and(|group| self.groups[group].spec.signals);
        let has_agent = instance.flaw != Some(Flaw::NoAgent);
        let signal = if instance.answers() && has_agent { "ready" } else { "failed" };
        match (instance.cluster, instance.host) {
            (_, Some(host)) => self.reconnect(host),
            (Some(cluster), None) if has_agent => self.join_cluster(id, cluster),
            _ => {}
        }
        if signals {
            self.tag_instance(id, [(SIGNAL_TAG.to_owned(), Some(signal.to_owned()))]);
        }
        self.recount(id);
    }

    pub(super) fn stop_machine(&mut self, id: InstanceId) {
        if self.instances[id].is_powered() {
            self.power_off(id, Power::Stopping);
        }
    }

    pub(super) fn terminate_machine(&mut self, id: InstanceId) {
        if !self.instances[id].is_destroyed() {
            self.power_off(id, Power::ShuttingDown);
        }
    }

    fn power_off(&mut self, id: InstanceId, power: Power) {
        let instance = &mut self.instances[id];
        instance.progress = BootStep::Off;
        let (was_powered, host) = (instance.is_powered(), instance.host);
        if let Some(group) = instance.group.filter(|_| instance.counted.powered > 0) {
            self.groups[group].tally.terminated.push(instance.name.clone());
        }
        self.set_power(id, power);
        let tasks_killed = host.map_or(0, |host| self.lose_machine(host, power == Power::ShuttingDown));
        if was_powered {
            self.note_instance(id, Kind::PoweredOff { tasks_killed });
        }
        self.after(TIME_TO_STOP, Due::Stopped(id));
        self.after(TIME_TO_NOTICE_POWER_LOSS, Due::HealthCheck(id));
    }

    pub(super) fn finish_stopping(&mut self, id: InstanceId) {
        match self.instances[id].power() {
            Power::Stopping => self.set_power(id, Power::Stopped),
            Power::ShuttingDown => self.set_power(id, Power::Terminated),
            _ => {}
        }
    }

    /// Sets each tag, or removes it where it has no value.
    pub(super) fn tag_instance(
        &mut self,
        id: InstanceId,
        changes: impl IntoIterator<Item = (String, Option<String>)>,
    ) {
        let instance = &mut self.instances[id];
        let resources = vec![instance.arn()];
        let tags = &mut instance.machine.change(self.now).tags;
        let mut changed = Vec::new();
        for (key, value) in changes {
            if tags.get(&key) != value.as_ref() {
                match value {
                    Some(value) => tags.insert(key.clone(), value),
                    None => tags.remove(&key),
                };
                changed.push(key);
            }
        }
        if !changed.is_empty() {
            let detail = json!({
                "changed-tag-keys": changed, "service": "ec2", "resource-type": "instance", "tags": tags,
            });
            self.announce("aws.tag", "Tag Change on Resource", resources, detail);
            self.last_change = self.now;
        }
    }
}
