//! How a group keeps its desired capacity: launches, scale-in, terminations and health checks.

use std::cmp::Reverse;

use serde_json::json;

use super::catalogue::InstanceType;
use super::group::{Activity, Life, MAX_ZONES};
use super::instance::Registration;
use super::launch::{Hardware, Origin};
use super::room::Room;
use super::stage::Stage;
use super::{Due, Fleet, GroupId, InstanceId, Kind, zone_name};
use crate::scenario::{Flaw, HealthCheck, Process, Tags, TerminationPolicy};
use crate::time::{MINUTE, SECOND};

const TIME_TO_LAUNCH: u64 = 10 * SECOND;
const TIME_TO_RETRY_LAUNCH: u64 = MINUTE;
const TIME_TO_LEAVE: u64 = 30 * SECOND;
const TIME_TO_NOTICE_DEREGISTRATION: u64 = MINUTE;

/// Why an instance is terminated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Request { decrement: bool },
    ScaleIn,
    Health,
    AbandonedLaunch,
    Lifetime,
    Refresh,
    Deletion,
}

impl Cause {
    fn text(self) -> &'static str {
        match self {
            Self::Request { .. } => "a user request",
            Self::ScaleIn => "a difference between desired and actual capacity",
            Self::Health => "a health check failure",
            Self::AbandonedLaunch => "an abandoned launch",
            Self::Lifetime => "its maximum lifetime",
            Self::Refresh => "an instance refresh",
            Self::Deletion => "the deletion of its group",
        }
    }
}

impl Fleet {
    pub(super) fn reconcile(&mut self, id: GroupId) {
        let group = &mut self.groups[id];
        group.reconcile_due = false;
        let coming = group.counts.capacity + group.counts.held + group.launching;
        let units = group.sizes.desired.saturating_sub(coming);
        if units > 0 && group.allows(Process::Launch) {
            group.launching += units;
            self.after(TIME_TO_LAUNCH, Due::Launch { group: id, units });
        }
        self.scale_in(id);
        self.tend_warm_pool(id);
        let group = &mut self.groups[id];
        if group.life == Life::Emptying && group.members.is_empty() {
            group.life = Life::Deleted;
            let request = json!({ "autoScalingGroupName": group.spec.name });
            self.log_call("autoscaling", "DeleteAutoScalingGroup", request, json!(null));
            self.note(Some(id), None, Kind::GroupDeleted);
        }
    }

    /// Launches up to `units`, as far as they are still missing.
    pub(super) fn fill_gap(&mut self, id: GroupId, mut units: u32) {
        self.groups[id].launching -= units;
        self.wake_group(id);
        loop {
            let group = &self.groups[id];
            let missing = group.sizes.desired.saturating_sub(group.counts.capacity + group.counts.held);
            units = units.min(missing);
            if units == 0 || !group.allows(Process::Launch) {
                return;
            }
            let Some(instance) = self.launch(id) else {
                self.groups[id].launching += units;
                return self.after(TIME_TO_RETRY_LAUNCH, Due::Launch { group: id, units });
            };
            units = units.saturating_sub(self.instances[instance].weight());
        }
    }

    pub(super) fn launch(&mut self, group: GroupId) -> Option<InstanceId> {
        let mut zones = Vec::from_iter(0..self.groups[group].zones().len());
        zones.sort_by_key(|zone| self.groups[group].zone_capacity[*zone]);
        // It tries the emptiest first, and goes on to another if that zone has no capacity.
        zones.truncate(1 + zones.iter().take_while(|zone| self.zone_outages[**zone] > self.now).count());
        let id = self
            .take_from_warm_pool(group)
            .or_else(|| zones.into_iter().find_map(|zone| self.launch_machine(group, zone)))?;
        let state = &mut self.groups[group];
        state.tally.launched += 1;
        if let Some(left) = state.tally.launches_to_break.checked_sub(1) {
            (state.tally.launches_to_break, self.instances[id].flaw) = (left, Some(Flaw::NoAgent));
        }
        self.instances[id].protected = state.spec.capacity_provider;
        if let Some(lifetime) = state.spec.max_lifetime.map(|lifetime| self.random.draw(lifetime)) {
            self.after(lifetime, Due::Expire(id));
        }
        let description = format!("Launching a new EC2 instance: {}", self.instances[id].id);
        self.begin_activity(group, Some(id), description, Cause::ScaleIn);
        self.note_instance(id, Kind::Launched);
        self.set_stage(id, Stage::Pending);
        self.power_on(id);
        Some(id)
    }

    /// Why EC2 would not launch this, in its own words.
    fn launch_refusal(&self, origin: &Origin, zone: usize) -> Option<String> {
        let vcpus = |name: &str| InstanceType::or_usual(name).vcpus();
        let powered = self.instances.iter().filter(|instance| instance.is_powered());
        let wanted = || {
            powered.clone().map(|it| vcpus(&it.machine.now().instance_type)).sum::<u32>()
                + vcpus(&origin.instance_type)
        };
        if let Some(quota) = self.aws.vcpu_quota.filter(|quota| wanted() > *quota) {
            return Some(format!(
                "You have requested more vCPU capacity than your current vCPU limit of {quota} allows."
            ));
        }
        let is_short =
            self.sources.flaw(origin) == Some(&Flaw::NoCapacity) || self.zone_outages[zone] > self.now;
        let (kind, zone) = (&origin.instance_type, zone_name(zone));
        is_short.then(|| format!("We currently do not have sufficient {kind} capacity in the Availability Zone you requested ({zone})."))
    }

    /// A new machine, if EC2 has one.
    pub(super) fn launch_machine(&mut self, id: GroupId, zone: usize) -> Option<InstanceId> {
        let group = &self.groups[id];
        let origin = group.origins[group.ever_launched % group.origins.len()].clone();
        let Some(refusal) = self.launch_refusal(&origin, zone) else {
            return Some(self.add_member(id, origin, zone));
        };
        let failure = format!("{refusal} Launching EC2 instance failed.");
        let description = format!("Launching a new EC2 instance.  Status Reason: {failure}");
        let activity = self.begin_activity(id, None, description, Cause::ScaleIn);
        self.groups[id].activities[activity].failure = Some(failure);
        self.end_activity(id, activity, Some("EC2 Instance Launch Unsuccessful"));
        self.note(Some(id), None, Kind::LaunchFailed);
        None
    }

    pub(super) fn add_member(&mut self, group_id: GroupId, origin: Origin, zone: usize) -> InstanceId {
        let group = &mut self.groups[group_id];
        group.ever_launched += 1;
        let propagated = group.tags.iter().filter(|(_, tag)| tag.propagates);
        let mut tags: Tags = propagated.map(|(key, tag)| (key.clone(), tag.value.clone())).collect();
        tags.insert("aws:autoscaling:groupName".to_owned(), group.spec.name.clone());
        if let Some((template, version)) = origin.template {
            tags.insert("aws:ec2launchtemplate:id".to_owned(), self.sources.templates[template].id.clone());
            tags.insert("aws:ec2launchtemplate:version".to_owned(), version.to_string());
        }
        let usual =
            Hardware { cpu: group.spec.cpu, memory: group.spec.memory, trunking: group.spec.trunking };
        let Hardware { cpu, memory, trunking } =
            self.sources.hardware.get(&(group_id, origin.image.clone())).copied().unwrap_or(usual);
        let interfaces = InstanceType::or_usual(&origin.instance_type).awsvpc_tasks(trunking);
        let name = format!("{}/{}", group.spec.name, group.ever_launched);
        let id = self.add_instance(name, origin, zone, tags);
        let (group, instance) = (&mut self.groups[group_id], &mut self.instances[id]);
        group.members.insert(id);
        instance.group = Some(group_id);
        instance.cluster = group.cluster;
        instance.boot_time = group.spec.boot;
        (instance.room, instance.trunked) = (Room { cpu, memory, gpu: group.spec.gpu, interfaces }, trunking);
        id
    }

    pub(super) fn enter_service(&mut self, id: InstanceId) {
        let instance = &mut self.instances[id];
        let Some(group_id) = instance.group else { return };
        let group = &self.groups[group_id];
        instance.in_service_since = self.now;
        if group.allows(Process::AddToLoadBalancer) {
            instance.registration = Registration::In { checked_at: self.now };
        }
        let (activity, grace) = (instance.activity.take(), group.spec.grace.longest());
        self.set_stage(id, Stage::InService);
        self.after(grace, Due::HealthCheck(id));
        if let Some(activity) = activity {
            self.end_activity(group_id, activity, Some("EC2 Instance Launch Successful"));
        }
    }

    fn scale_in(&mut self, id: GroupId) {
        let group = &self.groups[id];
        let kept = group.sizes.desired + group.rebalancing.map_or(0, |extra| self.instances[extra].weight());
        if group.counts.capacity <= kept || !group.allows(Process::Terminate) {
            return;
        }
        let mut candidates: [Vec<_>; MAX_ZONES] = Default::default();
        for (member, instance) in self.members(id) {
            if instance.stage == Stage::InService && !instance.protected {
                candidates[instance.zone].push((Reverse(self.scale_in_rank(id, member)), member));
            }
        }
        candidates.iter_mut().for_each(|zone| zone.sort_unstable());
        // The fullest zone comes before any policy, so a new instance can go before an old one.
        while let Some((_, victim)) = (0..MAX_ZONES)
            .filter(|zone| !candidates[*zone].is_empty())
            .max_by_key(|zone| (self.groups[id].zone_capacity[*zone], candidates[*zone].last()))
            .and_then(|zone| candidates[zone].pop())
        {
            if self.groups[id].counts.capacity >= kept + self.instances[victim].weight() {
                self.terminate(victim, Cause::ScaleIn);
            }
        }
    }

    /// The lowest goes first. Ids are random, so they stand in for the billing hour and for chance.
    fn scale_in_rank(&self, group: GroupId, id: InstanceId) -> (usize, String) {
        let instance = &self.instances[id];
        let rank = match self.groups[group].spec.termination_policy {
            TerminationPolicy::OldestInstance => id.0,
            TerminationPolicy::NewestInstance => usize::MAX - id.0,
            TerminationPolicy::ClosestToNextInstanceHour | TerminationPolicy::AllocationStrategy => 0,
            TerminationPolicy::Default
            | TerminationPolicy::OldestLaunchTemplate
            | TerminationPolicy::OldestLaunchConfiguration => usize::from(instance.counted.outdated == 0),
        };
        (rank, instance.id.clone())
    }

    /// Takes an instance out of its group: the balancer first, then the hooks, then the power.
    pub(super) fn terminate(&mut self, id: InstanceId, cause: Cause) {
        let instance = &mut self.instances[id];
        let Some(group) =
            instance.group.filter(|_| instance.stage.is_capacity() || instance.stage.is_standby())
        else {
            return;
        };
        instance.actions.clear();
        instance.delays_replacement = !self.aws.replace_while_draining
            && instance.stage.is_capacity()
            && !matches!(cause, Cause::Health | Cause::ScaleIn | Cause::Request { decrement: true });
        let description = format!("Terminating EC2 instance: {}", instance.id);
        if let Some(launch) = instance.activity.take() {
            self.groups[group].activities[launch].failure = Some("The launch was cancelled.".to_owned());
            self.end_activity(group, launch, None);
        }
        self.begin_activity(group, Some(id), description, cause);
        self.note_instance(id, Kind::Terminating { cause: cause.text().to_owned() });
        let reused =
            cause == Cause::ScaleIn && self.groups[group].spec.warm_pool.is_some_and(|pool| pool.reuse);
        self.set_stage(id, if reused { Stage::Returning } else { Stage::Terminating });
        let wait = self.deregister(id);
        match cause {
            Cause::AbandonedLaunch if !self.aws.abandon_runs_hooks => {
                self.finish_termination(id, Stage::TerminatingProceed)
            }
            _ => self.after(wait, Due::Deregistered(id)),
        }
    }

    /// Returns how long the balancer still lets connections finish.
    pub(super) fn deregister(&mut self, id: InstanceId) -> u64 {
        let instance = &mut self.instances[id];
        let spec =
            instance.group.map(|group| &self.groups[group].spec).filter(|spec| spec.balancer.is_some());
        let wait = match (spec, instance.registration) {
            (None, _) => return 0,
            (_, Registration::Out { drained_at }) => return drained_at.since(self.now),
            (Some(spec), Registration::In { .. }) => self.random.draw(spec.deregistration),
        };
        instance.registration = Registration::Out { drained_at: self.now + wait };
        self.recount(id);
        self.after(TIME_TO_NOTICE_DEREGISTRATION, Due::HealthCheck(id));
        wait
    }

    pub(super) fn reach_standby(&mut self, id: InstanceId) {
        let instance = &self.instances[id];
        let is_drained =
            !matches!(instance.registration, Registration::Out { drained_at } if drained_at > self.now);
        if instance.stage == Stage::EnteringStandby && is_drained {
            self.set_stage(id, Stage::Standby);
        }
    }

    pub(super) fn finish_termination(&mut self, id: InstanceId, stage: Stage) {
        self.terminate_machine(id);
        self.set_stage(id, stage);
        self.after(TIME_TO_LEAVE, Due::Leave(id));
    }

    pub(super) fn leave_group(&mut self, id: InstanceId) {
        let Some(group) = self.instances[id].group else { return };
        self.set_stage(id, Stage::Outside);
        self.groups[group].members.remove(&id);
        self.groups[group].former.push((self.now, id));
        if let Some(activity) = self.instances[id].activity.take() {
            self.end_activity(group, activity, Some("EC2 Instance Terminate Successful"));
        }
        self.wake_group(group);
    }

    pub(super) fn check_health(&mut self, id: InstanceId) {
        let instance = &self.instances[id];
        let Some(group) = instance.group.map(|group| &self.groups[group]) else { return };
        if matches!(instance.stage, Stage::Warming | Stage::Warm) && instance.is_destroyed() {
            return self.discard_from_warm_pool(id);
        }
        let fails_balancer = group.spec.health_check == HealthCheck::Elb
            && group.spec.balancer.is_some()
            && instance.stage == Stage::InService
            && self.now.since(instance.in_service_since) >= group.spec.grace.longest()
            && !(instance.answers() && matches!(instance.registration, Registration::In { .. }));
        let is_checked =
            instance.stage.is_capacity() || instance.stage.is_standby() && instance.is_destroyed();
        let fails = group.allows(Process::HealthCheck) && (fails_balancer || !instance.is_powered());
        if is_checked && (fails || !instance.healthy) {
            self.mark_unhealthy(id);
        }
    }

    pub(super) fn mark_unhealthy(&mut self, id: InstanceId) {
        if std::mem::replace(&mut self.instances[id].healthy, false) {
            self.note_instance(id, Kind::MarkedUnhealthy);
            self.list(id);
        }
        let group = self.instances[id].group.map(|group| &self.groups[group]);
        if group
            .is_some_and(|group| group.allows(Process::ReplaceUnhealthy) && group.allows(Process::Terminate))
        {
            match self.instances[id].stage {
                Stage::Warm | Stage::Warming => self.discard_from_warm_pool(id),
                _ => self.terminate(id, Cause::Health),
            }
        }
    }

    fn begin_activity(
        &mut self,
        group: GroupId,
        instance: Option<InstanceId>,
        description: String,
        cause: Cause,
    ) -> usize {
        let activities = &mut self.groups[group].activities;
        if let Some(instance) = instance {
            self.instances[instance].activity = Some(activities.len());
        }
        activities.push(Activity {
            id: self.random.uuid(),
            description,
            cause: format!("At {} the group acted in response to {}.", self.now.timestamp(), cause.text()),
            started: self.now,
            ended: None,
            failure: None,
            instance,
        });
        activities.len() - 1
    }

    pub(super) fn end_activity(&mut self, id: GroupId, index: usize, event: Option<&str>) {
        self.groups[id].activities[index].ended = Some(self.now);
        let Some(event) = event else { return };
        let group = &self.groups[id];
        let activity = &group.activities[index];
        let instance = activity.instance.map(|instance| &self.instances[instance]);
        let detail = json!({
            "StatusCode": if activity.failure.is_some() { "Failed" } else { "InProgress" },
            "StatusMessage": activity.failure.as_deref().unwrap_or_default(),
            "Description": activity.description,
            "Cause": activity.cause,
            "AutoScalingGroupName": group.spec.name,
            "ActivityId": activity.id,
            "RequestId": activity.id,
            "EC2InstanceId": instance.map_or("", |instance| &instance.id),
            "StartTime": activity.started.timestamp(),
            "EndTime": self.now.timestamp(),
        });
        let resources =
            [group.arn.clone()].into_iter().chain(instance.map(|instance| instance.arn())).collect();
        self.announce("aws.autoscaling", event, resources, detail);
    }
}
