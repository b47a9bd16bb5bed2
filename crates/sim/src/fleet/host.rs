//! ECS clusters and their container instances.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::history::History;
use super::instance::{BootStep, Instance};
use super::room::Room;
use super::task::{Reason, Step};
use super::{
    ClusterId, Due, ECS_REACTION, Fleet, HostId, InstanceId, Kind, ServiceId, TaskId, arn, zone_name,
};
use crate::time::Moment;

const RESERVED_PORTS: [u16; 5] = [22, 2375, 2376, 51678, 51679];

pub(super) struct Cluster {
    pub name: String,
    pub arn: String,
    /// In the order that they are listed. Deregistered ones stay, to be listed on request.
    pub hosts: Vec<HostId>,
    /// Those that are ACTIVE and connected.
    pub open_hosts: BTreeSet<HostId>,
    pub replicas: Vec<ServiceId>,
    pub daemons: Vec<ServiceId>,
    /// Live tasks, and those that stopped within the last hour.
    pub tasks: BTreeSet<TaskId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HostStatus {
    Active,
    Draining,
    Inactive,
}

impl HostStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "ACTIVE",
            Self::Draining => "DRAINING",
            Self::Inactive => "INACTIVE",
        }
    }
}

/// What ECS shows of a container instance, and may show late.
#[derive(Clone)]
pub(super) struct HostState {
    pub status: HostStatus,
    pub connected: bool,
    pub impaired: bool,
    pub free: Room,
    pub ports: Vec<u16>,
    /// Tasks that run and are meant to. One that is being stopped is in neither count.
    pub running: u32,
    pub pending: u32,
    pub attributes: BTreeMap<String, Option<String>>,
    pub version: u32,
}

/// A container instance.
pub(super) struct Host {
    pub arn: String,
    pub cluster: ClusterId,
    pub instance: InstanceId,
    pub registered: jiff::Timestamp,
    pub state: History<HostState>,
    pub live: Vec<TaskId>,
    /// Live tasks, and those that stopped within the last hour.
    pub tasks: BTreeSet<TaskId>,
    pub live_by_service: BTreeMap<ServiceId, u32>,
    /// Live tasks other than daemons.
    pub work: u32,
    pub empty_since: Moment,
    pub drained_at: Option<Moment>,
    /// What the agent would have done, had it been connected.
    pub stalled: Vec<(TaskId, Step)>,
    pub tending_due: bool,
    /// No daemon is placed on it before this.
    pub daemons_from: Moment,
}

impl Fleet {
    pub(super) fn is_drained(&self, instance: &Instance) -> bool {
        instance.host.is_some_and(|host| self.hosts[host].state.now().status == HostStatus::Draining)
    }

    pub(super) fn join_cluster(&mut self, instance: InstanceId, cluster: ClusterId) {
        let host = self.add_host(instance, cluster, true);
        self.clusters[cluster].hosts.push(host);
        self.instances[instance].host = Some(host);
        self.host_changed(host);
    }

    /// What an agent that lost its state leaves behind.
    pub(super) fn register_again(&mut self, instance: InstanceId, cluster: ClusterId) {
        let host = self.add_host(instance, cluster, false);
        self.clusters[cluster].hosts.insert(0, host);
        self.host_changed(host);
    }

    fn add_host(&mut self, instance: InstanceId, cluster: ClusterId, connected: bool) -> HostId {
        let (id, name) = (HostId(self.hosts.len()), self.random.hex());
        let state = HostState {
            status: HostStatus::Active,
            connected,
            impaired: false,
            free: self.instances[instance].room,
            ports: RESERVED_PORTS.into(),
            running: 0,
            pending: 0,
            attributes: BTreeMap::new(),
            version: 0,
        };
        let is_late = self.aws.replicas_before_daemons && !self.is_setting_up;
        let head_start = if is_late { 2 * ECS_REACTION } else { 0 };
        if is_late {
            self.after(head_start, Due::StartDaemons(id));
        }
        self.hosts.push(Host {
            arn: arn("ecs", format_args!("container-instance/{}/{name}", self.clusters[cluster].name)),
            cluster,
            instance,
            registered: self.now.timestamp(),
            state: History::new(self.now, state),
            live: Vec::new(),
            tasks: BTreeSet::new(),
            live_by_service: BTreeMap::new(),
            work: 0,
            empty_since: self.now,
            drained_at: None,
            stalled: Vec::new(),
            tending_due: false,
            daemons_from: self.now + head_start,
        });
        self.hosts_by_id.insert(name, id);
        id
    }

    pub(super) fn set_host_status(&mut self, id: HostId, status: HostStatus) {
        let host = &mut self.hosts[id];
        if std::mem::replace(&mut host.state.change(self.now).status, status) == status {
            return;
        }
        let instance = host.instance;
        if status == HostStatus::Draining {
            host.drained_at = Some(self.now);
        }
        for task in host.live.clone() {
            self.set_leaving(task, status == HostStatus::Draining);
        }
        match status {
            _ if self.instances[instance].host != Some(id) => {}
            HostStatus::Active => self.note_instance(instance, Kind::Reactivated),
            HostStatus::Draining => self.note_instance(instance, Kind::Draining),
            HostStatus::Inactive => {}
        }
        self.recount(instance);
        self.host_changed(id);
    }

    pub(super) fn disconnect(&mut self, id: HostId) {
        if std::mem::replace(&mut self.hosts[id].state.change(self.now).connected, false) {
            self.note_instance(self.hosts[id].instance, Kind::AgentDisconnected);
            self.host_changed(id);
        }
    }

    pub(super) fn reconnect(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let instance = host.instance;
        if self.instances[instance].progress != BootStep::Booted || host.state.now().connected {
            return;
        }
        host.state.change(self.now).connected = true;
        for (task, step) in std::mem::take(&mut host.stalled) {
            self.after(0, Due::Task(task, step));
        }
        self.note_instance(instance, Kind::AgentConnected);
        self.host_changed(id);
    }

    /// ECS only reports this. It goes on placing tasks there.
    pub(super) fn set_impaired(&mut self, id: HostId, impaired: bool) {
        let host = &mut self.hosts[id];
        if self.instances[host.instance].is_powered()
            && std::mem::replace(&mut host.state.change(self.now).impaired, impaired) != impaired
        {
            self.note_instance(
                self.hosts[id].instance,
                if impaired { Kind::Impaired } else { Kind::RuntimeRecovered },
            );
        }
    }

    /// Ends every task of a machine that lost power, and returns how many that killed.
    pub(super) fn lose_machine(&mut self, id: HostId, for_good: bool) -> u32 {
        let host = &mut self.hosts[id];
        host.stalled.clear();
        let state = host.state.change(self.now);
        // ECS deregisters a terminated instance only if its agent was connected.
        if std::mem::replace(&mut state.connected, false) && for_good {
            state.status = HostStatus::Inactive;
        }
        let live = host.live.clone();
        let killed = live.iter().filter(|task| !self.tasks[**task].exited).count() as u32;
        self.tally.tasks_killed += killed;
        live.into_iter().for_each(|task| self.end_task(task, Reason::HostLost));
        self.host_changed(id);
        killed
    }

    /// Follows a change of status, connection or attributes.
    pub(super) fn host_changed(&mut self, id: HostId) {
        let host = &self.hosts[id];
        let (state, cluster) = (host.state.now(), host.cluster);
        let is_open = state.connected && state.status == HostStatus::Active;
        self.announce_host(id);
        if is_open {
            self.clusters[cluster].open_hosts.insert(id);

            self.start_daemons(id);
            self.wake_starved(cluster);
        } else {
            self.clusters[cluster].open_hosts.remove(&id);
            self.wake_host(id);
        }
    }

    pub(super) fn wake_host(&mut self, id: HostId) {
        if !std::mem::replace(&mut self.hosts[id].tending_due, true) {
            self.after(ECS_REACTION, Due::TendHost(id));
        }
    }

    pub(super) fn tend(&mut self, id: HostId) {
        self.hosts[id].tending_due = false;
        self.drain_as_ecs(id);
        self.start_daemons(id);
        self.stop_daemons(id);
    }

    /// The documented form of this event has no task counts.
    pub(super) fn announce_host(&mut self, id: HostId) {
        self.hosts[id].state.change(self.now).version += 1;
        if self.is_setting_up {
            return;
        }
        let host = &self.hosts[id];
        let mut detail = self.describe_host(host, host.state.now());
        detail["clusterArn"] = json!(self.clusters[host.cluster].arn);
        detail["updatedAt"] = json!(self.now.timestamp());
        self.announce("aws.ecs", "ECS Container Instance State Change", vec![host.arn.clone()], detail);
    }

    /// The members that the event and DescribeContainerInstances share.
    pub(super) fn describe_host(&self, host: &Host, state: &HostState) -> Value {
        let instance = &self.instances[host.instance];
        let mut attributes = vec![
            json!({ "name": "ecs.availability-zone", "value": zone_name(instance.zone) }),
            json!({ "name": "ecs.instance-type", "value": instance.machine.now().instance_type }),
            json!({ "name": "ecs.ami-id", "value": instance.origin.image }),
        ];
        if instance.trunked {
            attributes
                .push(json!({ "name": "ecs.awsvpc-trunk-id", "value": instance.id.replace("i-", "trunk-") }));
        }
        attributes.extend(state.attributes.iter().map(|(name, value)| match value {
            Some(value) => json!({ "name": name, "value": value }),
            None => json!({ "name": name }),
        }));
        let mut description = json!({
            "containerInstanceArn": host.arn,
            "ec2InstanceId": instance.id,
            "status": state.status.name(),
            "agentConnected": state.connected,
            "version": state.version,
        });
        description["attributes"] = attributes.into();
        description["registeredResources"] = resources(instance.room, &RESERVED_PORTS, instance.room.gpu > 0);
        description["remainingResources"] = resources(state.free, &state.ports, instance.room.gpu > 0);
        description
    }
}

/// The ports are those that are taken, even among the remaining resources.
fn resources(room: Room, ports: &[u16], has_gpus: bool) -> Value {
    let number = |name: &str, value: u32| json!({ "name": name, "type": "INTEGER", "integerValue": value });
    let set = |name: &str, items: Vec<String>| json!({ "name": name, "type": "STRINGSET", "stringSetValue": items });
    let mut resources = vec![
        number("CPU", room.cpu),
        number("MEMORY", room.memory),
        set("PORTS", ports.iter().map(u16::to_string).collect()),
        set("PORTS_UDP", Vec::new()),
    ];
    if has_gpus {
        resources.push(set("GPU", (0..room.gpu).map(|index| format!("GPU-{index}")).collect()));
    }
    resources.into()
}
