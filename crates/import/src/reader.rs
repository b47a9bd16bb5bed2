//! Takes one group's settings out of a file, and keeps account of each: as a tag or as a remark.

use std::fmt::Display;

use changeover_core::policy::{Handling, Mode, PREFIX, Policy, SETTINGS, show_duration};
use jiff::SignedDuration;
use serde_norway::Value;

use crate::budget::Budget;
use crate::document::{entries, same_word};
use crate::launch::Launch;
use crate::report::{Group, Remark, Tag};
use crate::resolve::Resolver;

/// What an item of a list is charged, since it is checked as a tag and may get a remark.
const ITEM_BYTES: usize = 2048;

/// A tool's default stands in for a setting that is absent, but never for one that is unread.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Field<T> {
    Absent,
    Known(T),
    Unread,
}

impl<T> Field<T> {
    pub(crate) fn or(self, default: T) -> Option<T> {
        self.or_else(|| Self::Known(default)).known()
    }

    pub(crate) fn or_else(self, fallback: impl FnOnce() -> Self) -> Self {
        if self.is_absent() { fallback() } else { self }
    }

    pub(crate) fn and_then<U>(self, next: impl FnOnce(T) -> Field<U>) -> Field<U> {
        match self {
            Self::Absent => Field::Absent,
            Self::Known(value) => next(value),
            Self::Unread => Field::Unread,
        }
    }

    pub(crate) fn known(self) -> Option<T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

/// The settings of one mapping that have not been taken yet.
#[derive(Default)]
pub(crate) struct Section(Vec<(String, Value)>);

impl Section {
    pub(crate) fn of(value: &Value) -> Self {
        Self(entries(value).map(|(key, value)| (key, value.clone())).collect())
    }

    pub(crate) fn parse(value: &Value) -> Result<Self, String> {
        if value.is_mapping() { Ok(Self::of(value)) } else { Err("it should hold settings".to_owned()) }
    }

    /// The key as the file spells it, and its value.
    pub(crate) fn take(&mut self, name: &str) -> Option<(String, Value)> {
        let index = self.0.iter().position(|(key, _)| same_word(key, name))?;
        Some(self.0.remove(index))
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }
}

pub(crate) type Parse<T> = fn(&Value) -> Result<T, String>;

pub(crate) struct Reader<'a> {
    resolver: Resolver<'a>,
    budget: &'a Budget,
    pub(crate) launch: Launch,
    group: Group,
}

impl<'a> Reader<'a> {
    /// There is none once the budget is spent.
    pub(crate) fn new(
        template: &'a Value,
        name: Option<String>,
        source: &'static str,
        budget: &'a Budget,
    ) -> Option<Self> {
        budget.add_group()?;
        let group = Group { name, source, ..Group::default() };
        Some(Self { resolver: Resolver::new(template, budget), budget, launch: Launch::default(), group })
    }

    pub(crate) fn read_launch(&mut self, properties: &Value) {
        if let Ok(properties) = self.resolver.resolve(properties) {
            self.launch.read(&mut self.resolver, &properties);
        }
    }

    pub(crate) fn read_hook(&mut self, hook: &Value) {
        if let Ok(hook) = self.resolver.resolve(hook) {
            self.launch.read_hook(&mut self.resolver, &hook);
        }
    }

    pub(crate) fn read<T>(&mut self, section: &mut Section, name: &str, parse: Parse<T>) -> Field<T> {
        section.take(name).map_or(Field::Absent, |(key, value)| self.value(&key, &value, parse))
    }

    /// Each item is read by itself, so that one that cannot be known does not hide the others.
    pub(crate) fn list<T>(&mut self, section: &mut Section, name: &str, parse: Parse<T>) -> Vec<Field<T>> {
        let Some((key, value)) = section.take(name) else { return Vec::new() };
        // A parameter holds a list as one text, with commas.
        let items = self.value(&key, &value, |value| match value {
            Value::Sequence(items) => Ok(items.clone()),
            Value::String(text) => {
                Ok(text.split(',').filter(|item| !item.trim().is_empty()).map(Value::from).collect())
            }
            single => Ok(vec![single.clone()]),
        });
        match items.or(Vec::new()) {
            Some(items) => items
                .iter()
                .take_while(|_| self.budget.spend(ITEM_BYTES).is_ok())
                .map(|item| self.value(&key, item, parse))
                .filter(|item| !item.is_absent())
                .collect(),
            None => vec![Field::Unread],
        }
    }

    fn value<T>(&mut self, key: &str, value: &Value, parse: Parse<T>) -> Field<T> {
        let read = self.resolver.resolve(value).and_then(|value| match value {
            Value::Null => Ok(Field::Absent),
            value => parse(&value).map(Field::Known),
        });
        read.unwrap_or_else(|reason| {
            self.unread(key, reason);
            Field::Unread
        })
    }

    /// Names what is left of a section, so that a misspelt setting is not lost in silence.
    pub(crate) fn close(&mut self, section: Section) {
        for (key, _) in section.0 {
            self.unread(
                &key,
                "it is not a setting that is known here. Check its spelling and its indentation",
            );
        }
    }

    /// Adds a tag, provided that changeover would accept it.
    pub(crate) fn tag(&mut self, name: &str, value: Option<impl Display>) {
        let Some(value) = value else { return };
        let tag = Tag { key: format!("{PREFIX}{name}"), value: value.to_string() };
        match refusal(name, &tag.value) {
            Some(reason) => self.unread(&format!("{}={}", tag.key, tag.value), reason),
            None => self.group.tags.push(tag),
        }
    }

    /// A wait of no time is changeover's default, and needs no tag.
    pub(crate) fn wait(&mut self, name: &str, time: Option<SignedDuration>) {
        self.tag(name, time.filter(SignedDuration::is_positive).map(show_duration));
    }

    /// At least as long as the other tool waited for a new instance, and never below the default.
    pub(crate) fn ready_timeout(&mut self, allowed: Option<SignedDuration>) {
        let time = allowed.map(|allowed| self.launch.time(allowed).max(Policy::default().ready_timeout));
        self.tag("ready-timeout", time.map(show_duration));
        for time in std::mem::take(&mut self.launch.unsettled) {
            self.note(format!(
                "ready-timeout must also cover {time}, whose length the file does not settle."
            ));
        }
    }

    /// For a tool that waits out a pause and checks nothing, the pause is the time that it allows for a boot.
    pub(crate) fn pause(&mut self, pause: Field<SignedDuration>) {
        self.wait("pause", pause.known());
        let allowed = pause.or(SignedDuration::ZERO);
        self.ready_timeout(allowed.filter(|it| self.launch.time(*it) > Policy::default().ready_timeout));
    }

    /// For a tool that ignores scale-in protection. A rollout would wait for every instance of such a group.
    pub(crate) fn replace_protected(&mut self) {
        self.tag("protected", self.launch.protected.then_some(Handling::Replace));
    }

    pub(crate) fn mode(&mut self, mode: Mode) {
        self.tag("mode", Some(mode));
    }

    pub(crate) fn no_equal(&mut self, setting: &str, reason: impl Into<String>) {
        self.group.no_equal.push(Remark { setting: setting.to_owned(), reason: reason.into() });
    }

    pub(crate) fn unread(&mut self, setting: &str, reason: impl Into<String>) {
        if self.budget.spend(setting.len()).is_ok() {
            self.group.unread.push(Remark { setting: setting.to_owned(), reason: reason.into() });
        }
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        self.group.notes.push(note.into());
    }

    pub(crate) fn finish(mut self) -> Group {
        self.group
            .tags
            .sort_by_key(|tag| SETTINGS.iter().position(|setting| tag.key[PREFIX.len()..] == *setting.name));
        let policy = Policy::read(self.group.tags.iter().map(|tag| (tag.key.as_str(), tag.value.as_str())));
        if !policy.has_check() && self.launch.balancers.is_empty() && self.group.tags.len() > 1 {
            self.note(
                "Unless the group has a load balancer or an ECS cluster, a rollout also needs a check-* tag or a warmup.",
            );
        }
        if !self.resolver.defaults.is_empty() {
            let names = Vec::from_iter(std::mem::take(&mut self.resolver.defaults)).join(", ");
            self.note(format!("These parameters were taken at their defaults: {names}."));
        }
        self.group
    }
}

/// Why changeover would refuse this value, as a remark's reason.
pub(crate) fn refusal(name: &str, value: &str) -> Option<String> {
    // Alone, `max-surge=0` contradicts the default of `max-unavailable`. Only the value is judged here.
    let flags =
        [("max-unavailable", "1"), (name, value)].map(|(name, value)| (name.to_owned(), value.to_owned()));
    let problem = Policy::with_overrides([], &flags.into()).problems.pop()?;
    Some(problem.reason.trim_end_matches('.').to_owned())
}
