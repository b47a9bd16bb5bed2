//! Holds changeover to its promises, from the cloud's side.
//!
//! The [`InvariantChecker`] sees the fleet before and after each of changeover's writing calls, and so knows
//! what changeover did and what others did. It shares no code with the product.

mod budgets;
mod ending;
mod outcome;
mod release;
mod restored;
mod settings;
mod sizes;
mod touched;

use std::collections::{BTreeMap, BTreeSet};

use self::budgets::Setback;
use self::outcome::{Attempt, is_worth_returning_to};
use self::restored::TemporaryChanges;
use self::settings::Settings;
use self::sizes::Baseline;
use self::touched::Touched;
use super::counts::Counts;
use super::group::Sizes;
use super::launch::Source;
use super::{Fleet, GroupId, Happening, InstanceId, Kind};
use crate::Progress;
use crate::scenario::{Action, Process};
use crate::time::{MINUTE, Moment, SECOND};
use crate::wire::Call;

/// No design can take account of a change this recent: a read may be 10 s old, and AWS offers no
/// way to make a write depend on it. Where reads may be older, the difference is added.
const BLIND: u64 = 20 * SECOND;
/// The same while calls fail, and are tried again after a delay.
const BLIND_IN_TROUBLE: u64 = 2 * MINUTE;
const MOST_REPORTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Promise {
    P1,
    P2,
    P3,
    P4,
    P5,
    P6,
    P7,
    P8,
    P9,
    P10,
    Convergence,
}

#[derive(Default)]
pub(crate) struct InvariantChecker {
    groups: Vec<GroupNotes>,
    instances: BTreeMap<InstanceId, InstanceNotes>,
    /// The words of each command line that an operator has run.
    commands: Vec<Vec<String>>,
    /// An operator outside the scenario has given orders, which may override any setting.
    unseen_orders: bool,
    has_had_faults: bool,
    /// When a call of changeover's last failed, or will last fail, through no fault of its own.
    trouble: Option<Moment>,
    outage_ends: Moment,
    /// How much older than 10 s the oldest read so far has been.
    lag: u64,
    blamed: BTreeSet<(Promise, String)>,
    broken: Vec<String>,
}

struct GroupNotes {
    settings: Settings,
    baseline: Baseline,
    temporary: TemporaryChanges,
    counts: Counts,
    setbacks: Vec<Setback>,
    launch_changed: Option<Moment>,
    /// When it last had a running execution, and since when it has had more than one.
    rolled: Moment,
    crowded: Option<Moment>,
    alerted: Option<Moment>,
    attempt: Option<Attempt>,
    /// What it launched at the start, or at its last success, is good and still exists.
    has_way_back: bool,
    /// How many images its owner has published since its last rollout ended.
    images: u32,
}

#[derive(Clone, Copy, Default)]
struct InstanceNotes {
    has_spot_notice: bool,
    /// When it last booted, or was put back into service.
    arrived: Option<Moment>,
    agent_lost: Option<Moment>,
    agent_back: Option<Moment>,
    /// When its runtime last recovered.
    recovered: Option<Moment>,
}

/// What a call is about to change.
pub(crate) struct Before {
    touched: Touched,
    group: Vec<GroupBefore>,
    counted: Vec<(InstanceId, Counts)>,
    faults: Vec<Charge>,
}

struct GroupBefore {
    id: GroupId,
    sizes: Sizes,
    source: Source,
    suspended: BTreeSet<Process>,
    protected: Vec<InstanceId>,
    is_restoring: bool,
    is_rolling: bool,
}

impl InvariantChecker {
    pub fn new(fleet: &Fleet) -> Self {
        let groups = fleet.groups.iter().enumerate().map(|(index, group)| GroupNotes {
            settings: Settings::new(group),
            baseline: Baseline::new(group.sizes),
            temporary: TemporaryChanges::default(),
            counts: group.counts,
            setbacks: Vec::new(),
            launch_changed: None,
            rolled: Moment(0),
            crowded: None,
            alerted: None,
            attempt: None,
            has_way_back: is_worth_returning_to(fleet, GroupId(index)),
            images: 0,
        });
        Self { groups: groups.collect(), ..Self::default() }
    }

    pub fn broken(&self) -> &[String] {
        &self.broken
    }

    pub fn hear_script(&mut self, fleet: &Fleet, action: &Action) {
        let now = fleet.now;
        match action {
            Action::Resize { group, min, max, desired } => {
                if let Some(id) = fleet.group_named(group) {
                    self.groups[id.0].baseline.hear_write([*min, *desired, *max], now);
                }
            }
            Action::UpdateLaunch { group, .. } => {
                fleet.group_named(group).into_iter().for_each(|id| self.groups[id.0].images += 1);
            }
            Action::Run { command } => {
                let words = command.split([' ', '=', ',']).filter(|word| !word.is_empty());
                let words: Vec<String> = words.map(|word| word.trim_matches(['"', '\'']).into()).collect();
                self.groups.iter_mut().for_each(|group| group.settings.read_flags(&words));
                self.commands.push(words);
            }
            Action::FailCalls { lasts, .. } => {
                self.outage_ends = self.outage_ends.max(now + lasts.longest());
                self.hear_trouble(self.outage_ends);
            }
            _ => {}
        }
    }

    pub fn hear_unseen_orders(&mut self) {
        self.unseen_orders = true;
    }

    /// A task of a rollout has begun by describing these groups, as they were at `seen`.
    pub fn hear_read(&mut self, fleet: &Fleet, names: &[&str], seen: Moment) {
        for id in names.iter().filter_map(|name| fleet.group_named(name)) {
            self.groups[id.0].baseline.hear_read(seen);
        }
    }

    /// A call was refused, and the refusal was lost.
    pub fn hear_lost_refusal(&mut self, fleet: &Fleet, call: &Call) {
        let group = call.input["AutoScalingGroupName"].as_str().and_then(|name| fleet.group_named(name));
        if let Some(id) = group.filter(|_| call.operation == "UpdateAutoScalingGroup") {
            let size = |key: &str| call.input[key].as_str()?.parse().ok();
            self.groups[id.0].baseline.hear_unanswered(["MinSize", "DesiredCapacity", "MaxSize"].map(size));
        }
    }

    pub fn hear_staleness(&mut self, staleness: u64) {
        self.lag = self.lag.max(staleness.saturating_sub(10 * SECOND));
    }

    pub fn hear_fault(&mut self) {
        self.has_had_faults = true;
    }

    pub fn hear_trouble(&mut self, until: Moment) {
        self.trouble = self.trouble.max(Some(until));
    }

    pub fn hear_alert(&mut self, fleet: &Fleet, text: &str) {
        for (notes, group) in self.groups.iter_mut().zip(&fleet.groups) {
            if text.contains(&group.spec.name) {
                notes.alerted = Some(fleet.now);
            }
        }
        self.hear_of_kept_capacity(fleet, text);
    }

    /// Takes in what has happened. Any change that [`InvariantChecker::after_call`] has not seen is someone else's.
    pub fn hear(&mut self, fleet: &Fleet, happenings: &[Happening]) {
        for happening in happenings {
            let instance = happening.instance_id.as_ref().and_then(|id| fleet.instances_by_id.get(id));
            let group = happening.group.as_ref().and_then(|name| fleet.group_named(name));
            match (instance, group, &happening.kind) {
                (Some(id), _, kind) => self.hear_of_instance(fleet, *id, kind),
                (_, Some(id), Kind::LaunchChanged) => self.groups[id.0].launch_changed = Some(fleet.now),
                _ => {}
            }
        }
        if happenings.is_empty() {
            return;
        }
        for (notes, group) in self.groups.iter_mut().zip(&fleet.groups) {
            notes.baseline.follow_others(group.sizes, group.policy.map(|it| it.wants), fleet.now);
            notes.setbacks.extend(Setback::between(notes.counts, group.counts, fleet.now));
            notes.counts = group.counts;
        }
    }

    pub fn read_tags(&mut self, fleet: &Fleet) {
        for (notes, group) in self.groups.iter_mut().zip(&fleet.groups) {
            notes.settings.read_tags(group, fleet.now);
        }
    }

    fn hear_of_instance(&mut self, fleet: &Fleet, id: InstanceId, kind: &Kind) {
        let (notes, now) = (self.instances.entry(id).or_default(), Some(fleet.now));
        match kind {
            Kind::SpotNotice => notes.has_spot_notice = true,
            Kind::Booted | Kind::Reactivated | Kind::LeftStandby => notes.arrived = now,
            Kind::AgentDisconnected => (notes.agent_lost, notes.agent_back) = (now, None),
            Kind::AgentConnected => notes.agent_back = now,
            Kind::RuntimeRecovered => notes.recovered = now,
            Kind::PoweredOff { .. } => self.hear_power_off(fleet, id),
            _ => {}
        }
    }

    fn hear_power_off(&mut self, fleet: &Fleet, id: InstanceId) {
        let instance = &fleet.instances[id];
        if let Some(group) = instance.group.filter(|_| instance.stage.is_capacity()) {
            self.groups[group.0].setbacks.push(Setback::unnoticed_death(instance.weight(), fleet.now));
        }
    }

    /// To be called just before a writing call of changeover's reaches the fleet.
    pub fn before_call(&self, fleet: &Fleet, call: &Call, executions: &[Progress]) -> Before {
        let touched = Touched::by(call, fleet);
        let group = touched.groups.iter().map(|id| {
            let group = &fleet.groups[*id];
            let is_restoring =
                executions.iter().any(|it| it.group == group.spec.name && it.state == "Restore");
            let (source, suspended) = (group.source.clone(), group.suspended.clone());
            let protected = fleet.members_where(*id, |instance| instance.protected);
            let is_rolling = executions.iter().any(|it| it.group == group.spec.name);
            GroupBefore {
                id: *id,
                sizes: group.sizes,
                source,
                suspended,
                protected,
                is_restoring,
                is_rolling,
            }
        });
        // A change of size can terminate any member.
        let members = touched.groups.iter().flat_map(|id| fleet.members(*id));
        let counted = members.map(|(id, instance)| (id, instance.counted)).collect();
        Before { group: group.collect(), counted, faults: self.faults_in(fleet, call, &touched), touched }
    }

    pub fn after_call(&mut self, fleet: &Fleet, call: &Call, before: Before) {
        for (promise, subject, text) in before.faults {
            self.blame(fleet, promise, &subject, text);
        }
        for group in &before.group {
            self.check_budgets(fleet, group, &before.counted);
            self.note_temporary_changes(fleet, call, group, &before.touched, &before.counted);
            if group.is_rolling {
                self.note_attempt(fleet, group.id, &before.counted);
            }
            self.groups[group.id.0].counts = fleet.groups[group.id].counts;
        }
    }

    /// What would be wrong with the call, if it took effect.
    fn faults_in(&self, fleet: &Fleet, call: &Call, touched: &Touched) -> Vec<Charge> {
        let mut charges = self.trespasses(fleet, call, touched);
        charges.extend(self.lost_work(fleet, call, touched));
        charges
    }

    /// Only the first breach of each promise is kept for each group or instance.
    fn blame(&mut self, fleet: &Fleet, promise: Promise, subject: &str, text: String) {
        if self.broken.len() < MOST_REPORTED && self.blamed.insert((promise, subject.to_owned())) {
            self.broken.push(format!("{promise:?} at {}: {subject} {text}", fleet.now));
        }
    }

    fn notes(&self, id: InstanceId) -> InstanceNotes {
        self.instances.get(&id).copied().unwrap_or_default()
    }

    /// Whether changeover cannot be expected to know yet of something that happened at `at`.
    fn is_news(&self, at: Moment, now: Moment) -> bool {
        let is_troubled = self.trouble.is_some_and(|trouble| now.since(trouble) <= BLIND_IN_TROUBLE);
        now.since(at) <= self.lag + if is_troubled { BLIND_IN_TROUBLE } else { BLIND }
    }

    /// Whether an operator has run `changeover VERB … NAME`, or may have.
    fn was_ordered(&self, verb: &str, name: &str) -> bool {
        let says =
            |words: &[String], wanted: &str| words.iter().any(|word| word.eq_ignore_ascii_case(wanted));
        self.unseen_orders || self.commands.iter().any(|words| says(words, verb) && says(words, name))
    }

    /// Whether its drain is no rollout's doing.
    fn is_drained_for_others(&self, fleet: &Fleet, id: InstanceId) -> bool {
        self.notes(id).has_spot_notice || self.was_ordered("drain", &fleet.instances[id].id)
    }
}

/// A broken promise, the group or instance that it concerns, and the rest of the sentence.
type Charge = (Promise, String, String);
