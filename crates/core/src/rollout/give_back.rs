//! Returning everything that a rollout borrowed.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::zones::spread;
use super::{Action, Census, Ending, Heading, Rest, Role, Standing, State, Step, Wait, quoted};
use crate::cluster::HostStatus;
use crate::fleet::{InstanceId, Phase};
use crate::policy::Strategy;
use crate::time::{STALE, passed, seconds};

/// Auto Scaling may start a successor only once its predecessor has left the group.
const LAUNCH_WITHIN: SignedDuration = seconds(180);

struct Surplus {
    instances: Vec<InstanceId>,
    /// The units that are left over.
    extra: u32,
    /// How uneven the zones are afterwards.
    spread: u32,
}

impl Census<'_> {
    pub(super) fn give_back(&self, ending: &Ending) -> Step {
        if self.policy.mode.is_none() {
            let repairs = self.repairs();
            let waiting = !repairs.is_empty();
            return if waiting {
                self.wait_for_person(Wait::Untagged { repairs })
            } else {
                Step::Finish(ending.clone())
            };
        }
        let suspended: Vec<&str> = self.rollout.suspended.iter().map(String::as_str).collect();
        let cordoned: Vec<InstanceId> = self.cordoned().iter().map(Standing::id).collect();
        self.put_back(&self.all(|standing| standing.state == State::Taken))
            .or_else(|| {
                (!cordoned.is_empty()).then(|| Step::act(Heading::Restore, Action::Uncordon(cordoned)))
            })
            .or_else(|| self.return_capacity())
            .or_else(|| self.trim_overshoot())
            .or_else(|| self.last_member_going())
            .or_else(|| self.resume(&suspended))
            .unwrap_or_else(|| Step::Finish(ending.clone()))
    }

    fn cordoned(&self) -> Vec<Standing<'_>> {
        self.all(|standing| standing.known.cordoned && standing.is_present())
    }

    /// A weighted surge can launch more than was asked for. What of that does not serve must go before
    /// Auto Scaling may terminate again, and chooses for itself.
    fn trim_overshoot(&self) -> Option<Step> {
        let mut over = self.capacity().saturating_sub(self.ledger.held.desired);
        let idle = self.unready().into_iter().filter(|it| it.state == State::Booting && it.is_capacity());
        let fits = |it: &Standing| over.checked_sub(it.member.weight).map(|rest| over = rest).is_some();
        let instances: Vec<InstanceId> = idle.filter(fits).map(|standing| standing.id()).collect();
        let ours_to_trim = self.rollout.suspended.contains("Terminate") && !instances.is_empty();
        ours_to_trim.then(|| Step::act(Heading::Restore, Action::Terminate { instances, decrement: false }))
    }

    /// Even on the way out, a stateful member's successor waits for it.
    fn last_member_going(&self) -> Option<Step> {
        let going = self.all(|standing| standing.known.terminated && standing.state == State::Leaving);
        let holding = self.strategy() == Strategy::Stateful && self.rollout.suspended.contains("Launch");
        (holding && !going.is_empty()).then(|| self.wait_for_drains(&going))
    }

    pub(super) fn put_back(&self, taken: &[Standing]) -> Option<Step> {
        let ids =
            |standings: &[&Standing]| standings.iter().map(|standing| standing.id()).collect::<Vec<_>>();
        let ours = |standing: &&Standing| {
            self.rollout.taken.get(&standing.member.id).is_some_and(|taken| taken.standby)
        };
        let parked: Vec<&Standing> =
            taken.iter().filter(ours).filter(|s| s.member.phase == Phase::Standby).collect();
        if !parked.is_empty() {
            let extra =
                self.ledger.extra() + parked.iter().map(|standing| standing.member.weight).sum::<u32>();
            let (action, sizes) = (Action::ExitStandby(ids(&parked)), self.ledger.with_extra(extra));
            return Some(Step::shift(Heading::Restore, self.ledger.held, action, sizes));
        }
        let all: Vec<&Standing> = taken.iter().collect();
        (!all.is_empty()).then(|| Step::act(Heading::Restore, Action::Undrain(ids(&all))))
    }

    /// Brings the sizes back to their baselines. None once they are there.
    ///
    /// Simply lowering the desired capacity would let Auto Scaling choose what goes, and it prefers
    /// the oldest launch source: the instances that are known to work.
    pub(super) fn return_capacity(&self) -> Option<Step> {
        let ledger = &self.ledger;
        if ledger.is_square() {
            return None;
        }
        let resize = |extra: u32| Step::resize(Heading::Restore, ledger.held, ledger.with_extra(extra));
        if ledger.extra() == 0 {
            return Some(resize(0));
        }
        if let Some(wait) = self.filling_a_zone() {
            return Some(wait);
        }
        if self.gap() > 0 {
            // A launch between this look and the write would leave Auto Scaling one to choose.
            let cancel = || resize(ledger.extra().saturating_sub(self.gap()));
            return Some(self.suspend(&["Launch"]).unwrap_or_else(cancel));
        }
        if let Some(wait) = self.returning() {
            return Some(wait);
        }
        let Surplus { instances, extra, .. } = self.surplus(ledger.extra(), true);
        if instances.is_empty() {
            // Less than one instance's weight is left, and Auto Scaling never scales in below desired.
            return Some(resize(0));
        }
        let action = Action::Terminate { instances, decrement: true };
        Some(Step::shift(Heading::Restore, ledger.held, action, ledger.with_extra(extra)))
    }

    /// The instances that make up `extra` units. Those that do not serve go first, then new ones,
    /// from the fullest zone.
    fn surplus(&self, mut extra: u32, booting_is_idle: bool) -> Surplus {
        let mut zones = self.zones();
        let mut candidates = self.all(|standing| standing.is_capacity());
        let mut instances = Vec::new();
        loop {
            let first = candidates.iter().enumerate().min_by_key(|(_, it)| {
                let idle = matches!(it.state, State::Down | State::Drained)
                    || (it.state == State::Booting && booting_is_idle);
                let old = it.role != Role::New && !it.known.booting;
                let fullness = Reverse(zones.get(it.member.zone.as_str()));
                (
                    old && it.handling.is_some(),
                    !idle,
                    idle && it.is_warming(),
                    // A light one taken first could leave too few units for a heavy one.
                    Reverse(Some(it.member.weight).filter(|weight| idle && *weight <= extra)),
                    old,
                    fullness,
                    it.tasks(),
                    Reverse(it.known.launched),
                )
            });
            let Some((index, _)) = first.filter(|(_, it)| it.member.weight <= extra) else {
                return Surplus { instances, extra, spread: spread(&zones) };
            };
            let member = candidates.swap_remove(index).member;
            extra -= member.weight;
            zones.entry(&member.zone).and_modify(|units| *units -= member.weight);
            instances.push(member.id.clone());
        }
    }

    /// Waits for a successor whose zone would be left short without it, unless it looks unlikely to serve.
    fn filling_a_zone(&self) -> Option<Step> {
        let (extra, gap) = (self.ledger.extra(), self.gap());
        let if_now = self.surplus(extra.saturating_sub(gap), true).spread;
        let booting = self.all(|standing| standing.state == State::Booting);
        let failed = booting.iter().any(|standing| self.has_failed(standing));
        if !self.owes_even_zones() || if_now <= 1 || failed || self.rollout.progress.barren_since.is_some() {
            return None;
        }
        let just_terminated =
            self.rollout.progress.last_change.is_some_and(|at| !passed(at, LAUNCH_WITHIN, self.now));
        let worth_it = match gap {
            0 => !booting.is_empty() && self.surplus(extra, false).spread < if_now,
            _ => just_terminated && !self.fleet.suspended.contains("Launch"),
        };
        worth_it.then(|| self.wait_for_fleet())
    }

    /// Instances that were just put back must be seen serving, or they would be taken for the surplus.
    fn returning(&self) -> Option<Step> {
        let put_back = self.rollout.progress.put_back?;
        if !passed(put_back, STALE, self.now) {
            return Some(Step::Wait(Wait::Settling, Rest::Poll((put_back + STALE).duration_since(self.now))));
        }
        let late =
            self.standings.iter().find(|standing| standing.known.returning && standing.is_capacity())?;
        let wait = Wait::NotServing { instance: late.id(), gate: late.member.gate.clone() };
        (!passed(put_back, self.policy.ready_timeout, self.now))
            .then(|| Step::Wait(wait, Rest::Poll(self.poll())))
    }

    /// The commands that give everything back, for a group that changeover may no longer touch.
    pub fn repairs(&self) -> Vec<String> {
        let group = format!("--auto-scaling-group-name {}", quoted(&self.rollout.group));
        let mut commands = Vec::new();
        let taken = self.all(|standing| standing.state == State::Taken);
        if let Some(cluster) = &self.fleet.cluster {
            let cluster = format!("--cluster {}", quoted(&cluster.name));
            for host in
                taken.iter().filter_map(|standing| standing.host).filter(|h| h.status == HostStatus::Draining)
            {
                let arn = &host.arn;
                commands.push(format!(
                    "aws ecs update-container-instances-state {cluster} --status ACTIVE --container-instances {arn}"
                ));
            }
            for host in
                self.cordoned().iter().filter_map(|standing| standing.host).filter(|host| host.cordoned)
            {
                let attribute = format!("name={},targetId={}", crate::cluster::CORDON, host.arn);
                commands.push(format!("aws ecs delete-attributes {cluster} --attributes {attribute}"));
            }
        }
        for standing in taken.iter().filter(|standing| standing.member.phase == Phase::Standby) {
            commands.push(format!("aws autoscaling exit-standby {group} --instance-ids {}", standing.id()));
        }
        if !self.ledger.is_square() {
            let sizes = self.ledger.baseline;
            commands.push(format!(
                "aws autoscaling update-auto-scaling-group {group} --min-size {} --desired-capacity {} --max-size {}",
                sizes.min, sizes.desired, sizes.max
            ));
        }
        let suspended: Vec<&str> =
            self.rollout.suspended.intersection(&self.fleet.suspended).map(String::as_str).collect();
        if !suspended.is_empty() {
            commands.push(format!(
                "aws autoscaling resume-processes {group} --scaling-processes {}",
                suspended.join(" ")
            ));
        }
        commands
    }
}
