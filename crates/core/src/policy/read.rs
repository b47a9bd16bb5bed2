//! Builds a policy from tags and flags, and collects what is wrong with them.

use std::collections::BTreeMap;

use super::keys::Key;
use super::spelling::trim;
use super::{Count, Mode, PREFIX, Policy, Problem, Setting};
use crate::strategy;

/// One tag or flag.
struct Given<'a> {
    key: String,
    value: &'a str,
}

impl Given<'_> {
    fn problem(&self, reason: impl ToString) -> Problem {
        Problem::new(&self.key, self.value, reason)
    }
}

/// Tag keys are case-sensitive in AWS, so a group can carry several spellings of one setting.
type Spellings<'a> = BTreeMap<&'static str, Vec<Given<'a>>>;

impl Policy {
    /// Never fails: a bad value leaves its setting at the default and adds to `problems`.
    pub fn read<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Policy {
        Self::with_overrides(tags, &BTreeMap::new())
    }

    /// As [`Policy::read`], but `overrides`, keyed by bare setting names, win over the tags.
    pub fn with_overrides<'a>(
        tags: impl IntoIterator<Item = (&'a str, &'a str)>,
        overrides: &BTreeMap<String, String>,
    ) -> Policy {
        let mut policy = Policy::default();
        // AWS lists tags in no fixed order, and the same tags must give the same message.
        let mut tags: Vec<_> = tags.into_iter().collect();
        tags.sort_unstable();
        let tags =
            tags.into_iter().map(|(key, value)| (Key::of_tag(key), Given { key: key.to_owned(), value }));
        let flags = overrides
            .iter()
            .map(|(name, value)| (Key::of_flag(name), Given { key: format!("--{name}"), value }));
        let mut given = by_setting(tags, PREFIX, &mut policy.problems);
        given.extend(by_setting(flags, "--", &mut policy.problems));

        let mut refused = Vec::new();
        for setting in super::SETTINGS {
            if let Some(Err(problem)) =
                given.get(setting.name).map(|spellings| policy.take(setting, spellings))
            {
                policy.problems.push(problem);
                refused.push(setting.name);
            }
        }
        // Whoever wrote a mode meant to opt in, and a typing mistake must not cost them their tasks.
        if refused.contains(&"mode") {
            policy.mode = Some(Mode::Drain);
        }
        if policy.approval && policy.checkpoints.is_empty() {
            policy.checkpoints.push(Count::Exactly(1));
        }
        for (name, reason) in policy.contradictions(&refused) {
            policy
                .problems
                .extend(given.get(name).and_then(|all| all.first()).map(|one| one.problem(reason)));
        }
        policy
    }

    fn take(&mut self, setting: &Setting, spellings: &[Given]) -> Result<(), Problem> {
        let mut first: Option<(&Given, Policy)> = None;
        for given in spellings {
            let mut with = self.clone();
            setting.apply(&mut with, trim(given.value)).map_err(|error| given.problem(error))?;
            let (other, agreed) = first.get_or_insert_with(|| (given, with.clone()));
            if *agreed != with {
                return Err(
                    given.problem(format!("{:?} says {:?}. Remove one of the two.", other.key, other.value))
                );
            }
        }
        if let Some((_, agreed)) = first {
            *self = agreed;
        }
        Ok(())
    }

    /// Settings that are each valid, but not together. A check that rests on a `refused` setting would
    /// judge its default, which nobody asked for, so it is left out.
    fn contradictions(&self, refused: &[&str]) -> Vec<(&'static str, &'static str)> {
        let understood = |names: &[&str]| !names.iter().any(|name| refused.contains(name));
        let mut found = strategy::named(self.strategy).contradictions(self, &understood);
        if self.check_reply.is_some() && !self.checks_ports() && understood(&["check-tcp", "check-http"]) {
            found
                .push(("check-reply", "There is no port to read a reply from. Set check-tcp or check-http."));
        }
        if self.soak.is_positive() && self.after.is_empty() {
            found.push((
                "soak",
                "There is no group to wait for. Set after here, since soak belongs on the group that waits.",
            ));
        }
        found
    }
}

fn by_setting<'a>(
    all: impl Iterator<Item = (Key, Given<'a>)>,
    prefix: &str,
    problems: &mut Vec<Problem>,
) -> Spellings<'a> {
    let mut spellings = Spellings::new();
    for (key, given) in all {
        match key {
            Key::Setting(setting) => spellings.entry(setting.name).or_default().push(given),
            Key::Unknown { nearest } => {
                problems.push(
                    given.problem(format!("There is no such setting. Did you mean {prefix}{nearest}?")),
                );
            }
            Key::Unrelated => {}
        }
    }
    spellings
}
