//! What would stop a rollout, or hold it up.

use std::collections::BTreeSet;

use changeover_core::cluster::Cluster;
use changeover_core::fit::{Floor, Obstacle};
use changeover_core::fleet::InstanceId;
use changeover_core::policy::{Handling, Mode, Standalone, show_duration};
use changeover_core::rollout::{Blocker, Census, Standing, State, Wait, quoted};
use changeover_engine::aws::groups::Group;
use console::style;
use serde::Serialize;

use super::Survey;
use crate::screen::{Page, counted, sentence};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A rollout or a drain cannot work until this is mended.
    Problem,
    /// The check could not be made.
    Unknown,
    Warning,
    Fine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub level: Level,
    /// A fixed word, for scripts.
    pub check: &'static str,
    pub what: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn problem(check: &'static str, what: impl ToString, fix: impl ToString) -> Finding {
        Finding { level: Level::Problem, check, what: what.to_string(), fix: Some(fix.to_string()) }
    }

    pub fn warning(check: &'static str, what: impl ToString, fix: impl ToString) -> Finding {
        Finding { level: Level::Warning, ..Finding::problem(check, what, fix) }
    }

    pub fn fine(check: &'static str, what: impl ToString) -> Finding {
        Finding { level: Level::Fine, check, what: what.to_string(), fix: None }
    }

    pub fn show(&self, page: &mut Page) {
        let mark = match self.level {
            Level::Problem => style("✗").red().bold(),
            Level::Unknown => style("?").magenta().bold(),
            Level::Warning => style("!").yellow().bold(),
            Level::Fine => style("✓").green(),
        };
        page.hang(format_args!("  {mark} "), &self.what);
        if let Some(fix) = &self.fix {
            page.hang(format_args!("    {} ", style("→").dim()), fix);
        }
    }
}

/// The command that sets a group's mode.
pub fn opt_in(group: &str) -> String {
    let tag = format!(
        "ResourceId={group},ResourceType=auto-scaling-group,Key=changeover:mode,Value=roll,PropagateAtLaunch=false"
    );
    format!("aws autoscaling create-or-update-tags --tags {}", quoted(&tag))
}

pub fn is_managed(group: &Group) -> bool {
    matches!(group.policy().mode, Some(Mode::Roll | Mode::Drain))
}

impl Survey {
    /// What lasts until the group's owner changes something. Needs [`Survey::inspect_due`].
    pub fn obstacles(&self) -> Vec<Finding> {
        let census = self.census();
        let mut found = Vec::new();
        if !is_managed(&self.group) {
            let fix = format!(
                "Tag it changeover:mode=roll, in your template or with:\n{}",
                opt_in(&self.group.name)
            );
            found.push(Finding::problem("mode", "changeover does not manage the group.", fix));
        }
        let problems = census.policy.problems.iter();
        found.extend(problems.map(|it| {
            Finding::problem("tags", format!("The tag {}={:?} is refused.", it.key, it.value), &it.reason)
        }));
        let blockers = self.past_limit.clone().into_iter().chain(census.blockers());
        found.extend(
            blockers.map(|it| Finding::problem(check_of(&it), sentence(&it.to_string()), it.remedy())),
        );
        if let Some(cluster) = &census.fleet.cluster {
            found.extend(immovable(&census, cluster));
            found.extend(standalone(&census, cluster));
        }
        found.extend(set_aside(&census));
        found
    }

    /// What holds a rollout up that starts now, and then passes.
    pub fn delays(&self) -> Vec<Finding> {
        let (fleet, policy) = (&self.observation.fleet, &self.observation.policy);
        let opens = policy.window.as_ref().map(|window| window.opens_at(self.now));
        let window = opens.filter(|opens| *opens > self.now).map(|opens| ("window", Wait::Window { opens }));
        let rival = fleet.rival.clone().map(|rival| ("rival", Wait::Rival(rival)));
        let delay = |(check, wait): (&'static str, Wait)| {
            Finding::warning(check, format!("It would start by {wait}."), "It then goes on by itself.")
        };
        rival.into_iter().chain(window).map(delay).collect()
    }
}

fn check_of(blocker: &Blocker) -> &'static str {
    match blocker {
        Blocker::NoGate => "gates",
        Blocker::Alarm(_) => "alarms",
        Blocker::Suspended(_) => "processes",
        _ => "settings",
    }
}

/// The services whose tasks could not leave an instance, each once.
fn immovable(census: &Census, cluster: &Cluster) -> Vec<Finding> {
    let movers = |id: &InstanceId| {
        let tasks = cluster.tasks.get(id).into_iter().flatten();
        cluster.movers(tasks.filter(|task| !census.policy.ignores(&task.family, &task.group)))
    };
    let due = census.all(|standing| standing.is_due() && !standing.is_draining());
    let names: BTreeSet<&str> = due.iter().flat_map(|standing| movers(&standing.member.id)).collect();
    let services = cluster.services.iter().filter(|(name, _)| names.contains(name.as_str()));
    let pinned = services.filter(|(_, service)| !service.can_move()).map(|(name, service)| {
        let (min_healthy_percent, max_percent) = (service.min_healthy_percent, service.max_percent);
        let obstacle = Obstacle::Pinned { service: name.clone(), min_healthy_percent, max_percent };
        Finding::problem("services", sentence(&obstacle.to_string()), obstacle.remedy())
    });
    let mut found: Vec<Finding> = pinned.collect();
    // A surge brings an empty instance, which holds what an instance like it held.
    if census.surge_for(census.outdated()) > 0 {
        return found;
    }
    let floor = Floor::of(cluster, |id| census.get(id).is_some_and(Standing::is_draining));
    let mut named = BTreeSet::new();
    for id in due.iter().map(|standing| &standing.member.id) {
        if let Err(obstacle) = floor.clone().vacate(id, movers(id))
            && let Obstacle::NoRoom { service, .. } = &obstacle
            && named.insert(service.clone())
        {
            let what = format!("{id} cannot be drained, because {obstacle}.");
            found.push(Finding::problem(
                "room",
                what,
                format!("Raise changeover:max-surge. {}", obstacle.remedy()),
            ));
        }
    }
    found
}

fn standalone(census: &Census, cluster: &Cluster) -> Option<Finding> {
    let policy = census.policy;
    let tasks = cluster.tasks.values().flatten();
    let held = tasks.filter(|task| task.service().is_none() && !policy.ignores(&task.family, &task.group));
    let families: BTreeSet<&str> = held.map(|task| task.family.as_str()).collect();
    (policy.standalone_tasks == Standalone::Wait && !families.is_empty()).then(|| {
        let what = format!(
            "A drain waits up to {} for standalone tasks to finish: {}.",
            show_duration(policy.drain_timeout),
            some_of(families)
        );
        let fix = "If they never finish, set changeover:standalone-tasks or changeover:ignore-tasks.";
        Finding::warning("standalone-tasks", what, fix)
    })
}

/// Instances that their owner has protected, or put in standby.
fn set_aside(census: &Census) -> Vec<Finding> {
    let mut found = Vec::new();
    for (setting, words) in [("protected", "protected from scale-in"), ("standby", "in standby")] {
        for (how, verb) in [(Handling::Wait, "waits for"), (Handling::Skip, "skips")] {
            let left =
                census.all(|it| it.is_left(how) && (it.state == State::Standby) == (setting == "standby"));
            if !left.is_empty() {
                let ids = some_of(left.iter().map(|standing| standing.member.id.0.as_str()));
                let what = format!("A rollout {verb} {} {words}: {ids}.", counted(left.len(), "instance"));
                let fix = format!("To replace such instances too, set changeover:{setting} to replace.");
                found.push(Finding::warning(setting, what, fix));
            }
        }
    }
    found
}

fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    match names.split_at_checked(3) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
