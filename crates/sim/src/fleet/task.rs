//! The life of an ECS task.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::history::History;
use super::room::Room;
use super::{DefinitionId, Due, Fleet, HostId, ServiceId, TaskId, arn, without_nulls, zone_name};
use crate::scenario::{self, Period};
use crate::time::{HOUR, Moment};

#[derive(Clone)]
pub(super) struct Definition {
    pub family: String,
    pub arn: String,
    pub needs: Room,
    /// Set where `needs` holds only a reservation.
    pub memory_limit: Option<u32>,
    pub host_network: bool,
    pub port: Option<u16>,
    pub has_health_check: bool,
    /// Its tasks exit at once, on any host.
    pub is_broken: bool,
    pub deregistration: Period,
    pub stop: Period,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    Pending,
    Running,
    Deactivating,
    Stopping,
    Stopped,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Running => "RUNNING",
            Self::Deactivating => "DEACTIVATING",
            Self::Stopping => "STOPPING",
            Self::Stopped => "STOPPED",
        }
    }
}

/// Why a task's desired status became STOPPED.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Reason {
    Drained,
    Superseded,
    Surplus,
    Requested(String),
    Exited,
    Crashed,
    FailedToStart,
    HostLost,
}

impl Reason {
    fn code_and_text(&self) -> (&'static str, &str) {
        match self {
            Self::Drained => ("ServiceSchedulerInitiated", "Container instance is in DRAINING state"),
            Self::Superseded => ("ServiceSchedulerInitiated", "Scaling activity initiated by (deployment)"),
            Self::Surplus => ("ServiceSchedulerInitiated", "Scaling activity initiated by the service"),
            Self::Requested(text) => ("UserInitiated", text),
            Self::Exited | Self::Crashed => {
                ("EssentialContainerExited", "Essential container in task exited")
            }
            Self::FailedToStart => ("TaskFailedToStart", "CannotStartContainerError"),
            Self::HostLost => ("TerminationNotice", "Host EC2 instance stopped or terminated."),
        }
    }
}

/// What ECS shows of a task, and may show late.
#[derive(Clone)]
pub(super) struct TaskState {
    pub status: Status,
    pub healthy: bool,
    pub started: Option<Timestamp>,
    pub stopping: Option<(Timestamp, Reason)>,
    pub stopped: Option<Timestamp>,
    pub version: u32,
}

impl TaskState {
    /// Whether its desired status is RUNNING.
    pub fn is_wanted(&self) -> bool {
        self.stopping.is_none()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Run,
    FailToStart,
    PassHealthCheck,
    Crash,
    Exit,
    Deactivate,
    Signal,
    Stop,
}

impl Task {
    fn number(&self) -> u16 {
        u16::from_str_radix(&self.arn[self.arn.len() - 4..], 16).unwrap_or_default()
    }

    /// The service's own, or else a dynamic one.
    pub fn host_port(&self, service: &scenario::Service) -> u16 {
        service.host_port.unwrap_or(32768 + self.number() % 28000)
    }

    /// That of its own network interface.
    pub fn address(&self) -> String {
        let [high, low] = self.number().to_be_bytes();
        format!("127.{}.{high}.{low}", 64 + self.host.0 % 64)
    }
}

pub(super) struct Task {
    pub arn: String,
    pub host: HostId,
    pub service: Option<ServiceId>,
    pub definition: DefinitionId,
    pub created: Timestamp,
    pub state: History<TaskState>,
    pub protected_until: Moment,
    /// A standalone task that has yet to reach its end.
    pub finite: bool,
    /// Its process has ended, whether or not ECS has heard.
    pub exited: bool,
    pub will_crash: bool,
}

impl Fleet {
    /// Places a PENDING task. The caller has checked that it fits.
    pub(super) fn add_task(
        &mut self,
        host_id: HostId,
        definition: DefinitionId,
        service: Option<ServiceId>,
    ) -> TaskId {
        if self.hosts[host_id].live.is_empty() {
            self.measure_drain(self.hosts[host_id].instance);
        }
        let (id, name) = (TaskId(self.tasks.len()), self.random.hex());
        let is_work = !self.is_daemon(service);
        let host = &mut self.hosts[host_id];
        let cluster = &mut self.clusters[host.cluster];
        let state = TaskState {
            status: Status::Pending,
            healthy: false,
            started: None,
            stopping: None,
            stopped: None,
            version: 1,
        };
        self.tasks.push(Task {
            arn: arn("ecs", format_args!("task/{}/{name}", cluster.name)),
            host: host_id,
            service,
            definition,
            created: self.now.timestamp(),
            state: History::new(self.now, state),
            protected_until: Moment(0),
            finite: false,
            exited: false,
            will_crash: false,
        });
        self.tasks_by_id.insert(name, id);
        cluster.tasks.insert(id);
        host.tasks.insert(id);
        host.live.push(id);
        host.work += u32::from(is_work);
        let (definition, state) = (&self.definitions[definition], host.state.change(self.now));
        state.free = state.free.combine(definition.needs, u32::saturating_sub);
        state.ports.extend(definition.port);
        state.pending += 1;
        if let Some(service) = service {
            *host.live_by_service.entry(service).or_default() += 1;
            self.services[service].add(id, self.now);
        }
        self.announce_task(id);
        self.announce_host(host_id);
        id
    }

    /// Changes a task, and with it the counts of its host and its service.
    pub(super) fn change_task(&mut self, id: TaskId, change: impl FnOnce(&mut TaskState)) {
        let task = &mut self.tasks[id];
        let state = task.state.change(self.now);
        let old = state.clone();
        change(state);
        state.version += 1;
        let is_news = (old.status, old.is_wanted()) != (state.status, state.is_wanted());
        let counted = |state: &TaskState, status| u32::from(state.is_wanted() && state.status == status);
        let host = self.hosts[task.host].state.change(self.now);
        host.running = host.running + counted(state, Status::Running) - counted(&old, Status::Running);
        host.pending = host.pending + counted(state, Status::Pending) - counted(&old, Status::Pending);
        if let Some(service) = task.service {
            self.services[service].recount(id, &old, state, self.now);
            self.wake_service(service);
        }
        if !self.tasks[id].will_crash {
            self.last_change = self.now;
        }
        if is_news {
            self.announce_task(id);
        }
    }

    /// Sets the desired status to STOPPED. The rest is up to the agent.
    pub(super) fn stop_task(&mut self, id: TaskId, reason: Reason) {
        let task = &self.tasks[id];
        if !task.state.now().is_wanted() {
            return;
        }
        if let Some(service) = task.service.filter(|_| reason == Reason::Drained) {
            self.services[service].moves += 1;
        }
        let now = self.now.timestamp();
        self.change_task(id, |state| (state.healthy, state.stopping) = (false, Some((now, reason))));
        if self.aws.frees_at_stop_request {
            self.free_room(id);
        }
        self.after(0, Due::Task(id, Step::Deactivate));
    }

    pub(super) fn step_task(&mut self, id: TaskId, step: Step) {
        let task = &mut self.tasks[id];
        let (status, is_wanted) = (task.state.now().status, task.state.now().is_wanted());
        if status == Status::Stopped {
            return;
        }
        let host = &mut self.hosts[task.host];
        let is_connected = host.state.now().connected;
        // A job ends by itself, unless the agent has been able to tell it to stop.
        if matches!(step, Step::Exit) && task.finite && status <= Status::Running {
            (task.finite, task.exited) = (false, true);
            self.tally.finite_tasks -= 1;
            self.tally.tasks_finished += 1;
        }
        if !is_connected {
            return host.stalled.push((id, step));
        }
        let Definition { deregistration, stop, .. } = self.definitions[task.definition];
        let now = self.now.timestamp();
        match step {
            Step::FailToStart if is_wanted => self.fail_to_start(id),
            Step::Run if is_wanted => {
                task.service.into_iter().for_each(|service| self.services[service].failed_starts = 0);
                self.change_task(id, |state| (state.status, state.started) = (Status::Running, Some(now)));
            }
            Step::PassHealthCheck if is_wanted => self.change_task(id, |state| state.healthy = true),
            Step::Crash if is_wanted => self.end_task(id, Reason::Crashed),
            Step::Exit if task.exited => self.end_task(id, Reason::Exited),
            Step::Run | Step::FailToStart | Step::PassHealthCheck | Step::Crash | Step::Exit => {}
            Step::Deactivate if status == Status::Pending => self.end_task(id, Reason::Exited),
            Step::Deactivate if deregistration.longest() > 0 => {
                self.wind_down(id, Status::Deactivating, deregistration, Step::Signal);
            }
            Step::Deactivate | Step::Signal => self.wind_down(id, Status::Stopping, stop, Step::Stop),
            Step::Stop => self.end_task(id, Reason::Exited),
        }
    }

    fn wind_down(&mut self, id: TaskId, status: Status, lasts: Period, next: Step) {
        self.change_task(id, |state| state.status = status);
        let lasts = self.random.draw(lasts);
        self.after(lasts, Due::Task(id, next));
        self.wake_host(self.tasks[id].host);
    }

    /// Makes the task STOPPED. `reason` applies unless it already has one.
    pub(super) fn end_task(&mut self, id: TaskId, reason: Reason) {
        let (now, has_room) =
            (self.now.timestamp(), self.tasks[id].state.now().is_wanted() || !self.aws.frees_at_stop_request);
        self.tally.tasks_ended += 1;
        self.change_task(id, |state| {
            (state.status, state.healthy, state.stopped) = (Status::Stopped, false, Some(now));
            state.stopping.get_or_insert((now, reason));
        });
        let is_work = !self.is_daemon(self.tasks[id].service);
        let task = &mut self.tasks[id];
        self.tally.finite_tasks -= u32::from(std::mem::take(&mut task.finite));
        let host_id = task.host;
        let host = &mut self.hosts[host_id];
        host.live.retain(|live| *live != id);
        host.work -= u32::from(is_work);
        host.empty_since = self.now;
        if let Some(count) = task.service.and_then(|service| host.live_by_service.get_mut(&service)) {
            *count -= 1;
        }
        if has_room {
            self.free_room(id);
        }
        self.offer_room(host_id);
        self.after(HOUR, Due::Forget(id));
    }

    /// This, and not the end of the task, is what ECS announces of the host.
    fn free_room(&mut self, id: TaskId) {
        let (host_id, definition) = (self.tasks[id].host, &self.definitions[self.tasks[id].definition]);
        let state = self.hosts[host_id].state.change(self.now);
        state.free = state.free.combine(definition.needs, u32::saturating_add);
        state.ports.retain(|port| Some(*port) != definition.port);
        self.announce_host(host_id);
        self.offer_room(host_id);
    }

    fn offer_room(&mut self, host: HostId) {
        let cluster = self.hosts[host].cluster;
        self.wake_host(host);
        if self.clusters[cluster].open_hosts.contains(&host) {
            self.wake_starved(cluster);
        }
    }

    pub(super) fn forget(&mut self, id: TaskId) {
        let task = &self.tasks[id];
        let host = &mut self.hosts[task.host];
        host.tasks.remove(&id);
        self.clusters[host.cluster].tasks.remove(&id);
        self.tasks_by_id.remove(super::calls::last_part(&task.arn));
    }

    fn announce_task(&mut self, id: TaskId) {
        if self.is_setting_up {
            return;
        }
        let task = &self.tasks[id];
        let mut detail = self.describe_task(task, task.state.now(), |time| json!(time));
        detail["updatedAt"] = json!(self.now.timestamp());
        self.announce("aws.ecs", "ECS Task State Change", vec![task.arn.clone()], detail);
    }

    /// Events write a time as text and the API as a number, hence `time`.
    pub(super) fn describe_task(
        &self,
        task: &Task,
        state: &TaskState,
        time: fn(Timestamp) -> Value,
    ) -> Value {
        let (host, definition) = (&self.hosts[task.host], &self.definitions[task.definition]);
        let service = task.service.map(|service| &self.services[service]);
        let reason = state.stopping.as_ref().map(|(_, reason)| reason.code_and_text());
        let exit_code = state.stopped.and(state.stopping.as_ref()).and_then(|(_, reason)| match reason {
            Reason::HostLost | Reason::FailedToStart => None,
            reason => Some(u8::from(*reason == Reason::Crashed)),
        });
        let balanced =
            service.filter(|service| service.target_group_arn().is_some()).map(|service| &service.spec);
        let bridged = balanced.filter(|spec| !spec.awsvpc && !spec.host_network);
        let interfaces =
            (definition.needs.interfaces > 0).then(|| json!([{ "privateIpv4Address": task.address() }]));
        let container = without_nulls(json!({
            "name": definition.family,
            "exitCode": exit_code,
            "networkBindings": bridged.map(|spec| json!([{ "containerPort": 8080, "hostPort": task.host_port(spec) }])),
            "networkInterfaces": interfaces,
        }));
        without_nulls(json!({
            "taskArn": task.arn,
            "clusterArn": self.clusters[host.cluster].arn,
            "containerInstanceArn": host.arn,
            "taskDefinitionArn": definition.arn,
            "availabilityZone": zone_name(self.instances[host.instance].zone),
            "launchType": "EC2",
            "group": match service {
                Some(service) => format!("service:{}", service.spec.name),
                None => format!("family:{}", definition.family),
            },
            "startedBy": service.map(|service| &service.deployment),
            "cpu": definition.needs.cpu.to_string(),
            "memory": definition.needs.memory.to_string(),
            "lastStatus": state.status.name(),
            "desiredStatus": if state.is_wanted() { "RUNNING" } else { "STOPPED" },
            "healthStatus": if state.healthy && definition.has_health_check { "HEALTHY" } else { "UNKNOWN" },
            "containers": [container],
            "createdAt": time(task.created),
            "startedAt": state.started.map(time),
            "stoppingAt": state.stopping.as_ref().map(|(at, _)| time(*at)),
            "stoppedAt": state.stopped.map(time),
            "stopCode": reason.map(|(code, _)| code),
            "stoppedReason": reason.map(|(_, text)| text),
            "version": state.version,
        }))
    }
}
