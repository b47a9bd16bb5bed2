//! What a group's own properties say of its new instances, in whichever tool's spelling.
//!
//! These are no rolling settings, so one that the file does not settle leaves the import complete.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_norway::Value;

use crate::document::{entries, flag, get, same_word, seconds, text};
use crate::resolve::Resolver;

const BALANCERS: [&str; 6] = [
    "TargetGroupARNs",
    "LoadBalancerNames",
    "load_balancers",
    "TrafficSources",
    "traffic_source",
    "traffic_source_attachments",
];
const GRACE_PERIODS: [&str; 2] = ["HealthCheckGracePeriod", "health_check_period"];
const HOOKS: [&str; 3] =
    ["LifecycleHookSpecificationList", "initial_lifecycle_hook", "initial_lifecycle_hooks"];
const PROTECTIONS: [&str; 2] = ["NewInstancesProtectedFromScaleIn", "protected_from_scale_in"];

const HEARTBEAT_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);
/// The other tools start their clocks once an instance is in service, and changeover at its launch.
const TIME_TO_ENTER_SERVICE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(crate) struct Launch {
    /// The kinds of load balancer that are attached.
    pub(crate) balancers: BTreeSet<&'static str>,
    pub(crate) protected: bool,
    /// The times that `ready-timeout` should cover, and that the file does not settle.
    pub(crate) unsettled: BTreeSet<&'static str>,
    grace_period: SignedDuration,
    hook: SignedDuration,
}

impl Launch {
    /// The time from its launch that an instance had, if the tool waited `allowed` for it.
    pub(crate) fn time(&self, allowed: SignedDuration) -> SignedDuration {
        allowed.max(self.grace_period).saturating_add(self.hook).saturating_add(TIME_TO_ENTER_SERVICE)
    }

    pub(crate) fn read(&mut self, resolver: &mut Resolver, properties: &Value) {
        for (key, value) in entries(properties) {
            let among = |names: &[&'static str]| names.iter().copied().find(|name| same_word(name, &key));
            if let Some(kind) = among(&BALANCERS) {
                // Most are named by references, which have no value until they exist.
                if items(resolver, value).iter().any(|item| item.as_ref().is_none_or(is_balancer)) {
                    self.balancers.insert(kind);
                }
            } else if among(&GRACE_PERIODS).is_some() {
                self.grace_period =
                    self.duration(resolver, value, "the health check grace period").unwrap_or_default();
            } else if among(&HOOKS).is_some() {
                for hook in items(resolver, value) {
                    self.read_hook(resolver, &hook.unwrap_or_default());
                }
            } else if among(&PROTECTIONS).is_some() {
                self.protected = resolver.resolve(value).and_then(|value| flag(&value)) == Ok(true);
            }
        }
    }

    pub(crate) fn read_hook(&mut self, resolver: &mut Resolver, hook: &Value) {
        let transition =
            get(hook, "LifecycleTransition").and_then(|it| text(&resolver.resolve(it).ok()?).ok());
        match transition {
            Some(transition) if transition.ends_with("LAUNCHING") => {
                let timeout = get(hook, "HeartbeatTimeout").unwrap_or(&Value::Null);
                let timeout = self.duration(resolver, timeout, "a launch hook").unwrap_or(HEARTBEAT_TIMEOUT);
                self.hook = self.hook.max(timeout);
            }
            Some(_) => {}
            None => self.unsettled.extend(["a launch hook"]),
        }
    }

    fn duration(
        &mut self,
        resolver: &mut Resolver,
        value: &Value,
        what: &'static str,
    ) -> Option<SignedDuration> {
        match resolver.resolve(value) {
            Ok(Value::Null) => None,
            value => value.and_then(|value| seconds(&value)).ok().or_else(|| {
                self.unsettled.insert(what);
                Some(SignedDuration::ZERO)
            }),
        }
    }
}

pub(crate) fn is_property(key: &str) -> bool {
    [&BALANCERS[..], &GRACE_PERIODS, &HOOKS, &PROTECTIONS].concat().iter().any(|name| same_word(name, key))
}

/// The items of a list, with `None` for those that cannot be known.
fn items(resolver: &mut Resolver, list: &Value) -> Vec<Option<Value>> {
    let mut items = match resolver.resolve(list) {
        Ok(Value::Sequence(items)) => items.iter().map(|item| resolver.resolve(item).ok()).collect(),
        single => vec![single.ok()],
    };
    items.retain(|item| !item.as_ref().is_some_and(|item| item.is_null() || item == ""));
    items
}

/// VPC Lattice is a traffic source too, but no gate.
fn is_balancer(item: &Value) -> bool {
    let is_lattice = |source: &Value| {
        ["Type", "traffic_source_type"]
            .iter()
            .any(|key| get(source, key).is_some_and(|it| it == "vpc-lattice"))
    };
    // The Terraform module takes a map of sources.
    !is_lattice(item) && item.as_mapping().is_none_or(|map| !map.values().all(is_lattice))
}
