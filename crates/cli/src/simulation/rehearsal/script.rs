//! The scenario that stands for a real group, and what had to be assumed to write it.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use changeover_core::InstanceId;
use changeover_core::rollout::MOST_INSTANCES;
use changeover_core::text::some_of;
use changeover_sim::Scenario;
use changeover_sim::scenario::{Action, Event, Flaw, Period};

use super::RealGroup;

/// Leaves changeover time to take note of the group as it stands.
const BEGINS: Period = Period::seconds(60);

/// What the operator wants to try.
pub struct Variation {
    pub all: bool,
    pub flaw: Option<Flaw>,
    pub after: Option<Period>,
    pub boot: Option<Period>,
    pub seed: Option<u64>,
}

pub struct Script {
    /// The rehearsed group comes first in it.
    pub scenario: Scenario,
    /// What is rehearsed, as a sentence.
    pub subject: String,
    pub assumptions: Vec<String>,
    pub is_scaling_in: bool,
    /// Each starting instance's real id, by its name in the scenario.
    pub real_ids: BTreeMap<String, InstanceId>,
}

impl Script {
    pub fn write(real: &RealGroup, variation: &Variation) -> anyhow::Result<Script> {
        let (name, all) = (&real.group.name, real.instances.len());
        ensure!(all > 0, "{name} has no instances, so there is nothing to rehearse");
        ensure!(
            all <= MOST_INSTANCES,
            "{name} has {all} instances, and a rollout takes at most {MOST_INSTANCES}"
        );
        let crashes = matches!(variation.flaw, Some(Flaw::Crashes(_)));
        ensure!(crashes || variation.after.is_none(), "--after needs --flaw crashes:SERVICE");
        let outdated = real.instances.iter().filter(|instance| instance.outdated).count();
        let is_new_image = variation.all || variation.flaw.is_some() || outdated == 0;
        let subject = match &variation.flaw {
            Some(flaw) => {
                let after = variation.after.map(|after| format!(" after {after}")).unwrap_or_default();
                format!("A new image with the flaw {flaw}{after} is tried on {name}.")
            }
            None if variation.all => format!("Every instance of {name} is replaced, {all} in all."),
            None if is_new_image => {
                format!("{name} has no outdated instance, so a new image replaces all {all}.")
            }
            None => format!("The outdated instances of {name} are replaced, {outdated} of {all}."),
        };
        let mut script = Script {
            scenario: Scenario::default(),
            subject,
            assumptions: Vec::new(),
            is_scaling_in: real.group.capacity() > real.group.sizes.desired,
            real_ids: BTreeMap::new(),
        };
        script.scenario.seed = variation.seed.unwrap_or(script.scenario.seed);
        script.add_group(real, variation, is_new_image);
        script.add_settings(real, is_new_image);
        if let Some(cluster) = &real.cluster {
            script.add_hosts(real, cluster);
            script.add_workload(real, cluster);
        }
        variation.flaw.iter().try_for_each(|flaw| script.check_flaw(flaw))?;
        let action = match is_new_image {
            true => Action::new_image(name, variation.flaw.clone(), variation.after),
            false => Action::StartExecution { group: name.clone(), input: None },
        };
        script.scenario.events.push(Event { at: BEGINS, action });
        Ok(script)
    }

    pub(super) fn assume(&mut self, sentence: impl Into<String>) {
        self.assumptions.push(sentence.into());
    }

    /// States an assumption about `names`, unless there are none.
    pub(super) fn assume_of<T: AsRef<str>>(&mut self, names: &[T], sentence: impl FnOnce(String) -> String) {
        if !names.is_empty() {
            self.assume(sentence(some_of(names.iter().map(AsRef::as_ref), 4)));
        }
    }

    /// A flaw that cannot show would pass for a rollout that survives it.
    fn check_flaw(&self, flaw: &Flaw) -> anyhow::Result<()> {
        let group = &self.scenario.groups[0];
        let services: Vec<&str> =
            self.scenario.services.iter().map(|service| service.name.as_str()).collect();
        match flaw {
            Flaw::NoAgent | Flaw::Crashes(_) | Flaw::CannotStart(_) if group.cluster.is_none() => {
                bail!("--flaw {flaw} needs ECS, and {} is in no cluster. Try --flaw unhealthy", group.name)
            }
            Flaw::Unhealthy
                if group.cluster.is_some() && group.balancer.is_none() && group.port.is_none() =>
            {
                bail!(
                    "--flaw unhealthy fails a load balancer or a port check, and {} has neither. \
                     Try --flaw no-agent or --flaw crashes:SERVICE",
                    group.name
                )
            }
            Flaw::Crashes(name) | Flaw::CannotStart(name) if !services.contains(&name.as_str()) => {
                let nearest = services.iter().min_by_key(|known| strsim::levenshtein(known, name));
                let hint = nearest.map(|nearest| format!(". Did you mean {nearest}?")).unwrap_or_default();
                bail!("no service named {name} runs on the cluster's instances{hint}")
            }
            _ => Ok(()),
        }
    }
}
