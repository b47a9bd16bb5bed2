//! Ansible's tasks that replace a group's instances.

use std::collections::BTreeMap;

use changeover_core::policy::Mode;
use jiff::SignedDuration;
use serde_norway::{Mapping, Value};

use crate::budget::{Budget, VALUE_BYTES};
use crate::document::{entries, flag, get, number, same_word, seconds, text};
use crate::launch;
use crate::reader::{Field, Reader, Section};
use crate::refresh::{self, Caller, ON_REQUEST};
use crate::report::Group;

const TASK_LISTS: [&str; 7] = ["pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always"];
const WAIT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, PartialEq)]
enum Module {
    Group,
    Refresh,
}

impl Module {
    /// The collection in front of the name has changed over the years.
    fn named(name: &str) -> Option<Self> {
        match name.rsplit('.').next()? {
            "ec2_asg" | "autoscaling_group" => Some(Self::Group),
            "ec2_asg_instance_refresh" | "autoscaling_instance_refresh" => Some(Self::Refresh),
            _ => None,
        }
    }
}

/// The module that a task calls, and its arguments unless they cannot be told apart.
type Task = (Module, Option<Value>);

pub(crate) fn groups(document: &Value, budget: &Budget) -> Vec<Group> {
    let mut tasks = Vec::new();
    walk(document, &mut Vec::new(), &mut tasks, budget);
    // One task often creates a group, and another replaces its instances.
    let mut by_group: BTreeMap<String, Mapping> = BTreeMap::new();
    for arguments in tasks.iter().filter_map(|(_, arguments)| arguments.as_ref()) {
        if let Some(name) = group_name(arguments) {
            let properties = entries(arguments).filter(|(key, _)| launch::is_property(key));
            by_group
                .entry(name)
                .or_default()
                .extend(properties.map(|(key, value)| (key.into(), value.clone())));
        }
    }
    let found: Vec<Group> = tasks.iter().filter_map(|task| read_task(task, &by_group, budget)).collect();
    let says_more = |group: &Group| group.tags.len() > 1 || !group.unread.is_empty();
    let mut groups: Vec<Group> = Vec::new();
    for group in &found {
        let superseded =
            !says_more(group) && found.iter().any(|other| other.name == group.name && says_more(other));
        if !superseded && !groups.contains(group) {
            groups.push(group.clone());
        }
    }
    groups
}

/// Only lists of tasks are entered: a variable may well be named `autoscaling_group`. Of the `defaults`,
/// the nearest to the task is last.
fn walk<'a>(
    node: &'a Value,
    defaults: &mut Vec<(Module, &'a Value)>,
    found: &mut Vec<Task>,
    budget: &Budget,
) {
    if let Value::Sequence(items) = node {
        return items.iter().for_each(|item| walk(item, defaults, found, budget));
    }
    let inherited = defaults.len();
    let own = get(node, "module_defaults").into_iter().flat_map(entries);
    defaults.extend(own.filter_map(|(name, arguments)| Some((Module::named(&name)?, arguments))));
    if let Some((module, arguments)) = invocation(node)
        && budget.spend(VALUE_BYTES * defaults.len()).is_ok()
    {
        let layers = defaults.iter().filter(|(other, _)| *other == module).map(|(_, layer)| *layer);
        let layers = layers.chain(get(node, "args")).chain([&arguments]);
        let layers: Option<Vec<_>> = layers.map(|layer| pairs(layer, budget)).collect();
        found.push((module, layers.map(|layers| Value::Mapping(layers.into_iter().flatten().collect()))));
    }
    for tasks in TASK_LISTS.iter().filter_map(|name| get(node, name)) {
        walk(tasks, defaults, found, budget);
    }
    defaults.truncate(inherited);
}

fn invocation(task: &Value) -> Option<(Module, Value)> {
    entries(task).find_map(|(key, value)| match (key.as_str(), value) {
        ("action" | "local_action", Value::String(line)) => {
            let (name, arguments) = line.trim().split_once(char::is_whitespace).unwrap_or((line, ""));
            Some((Module::named(name)?, arguments.into()))
        }
        ("action" | "local_action", _) => {
            Some((Module::named(get(value, "module")?.as_str()?)?, value.clone()))
        }
        // A Heat resource may bear a module's name.
        _ => Some((Module::named(&key)?, value.clone())).filter(|_| get(value, "type").is_none()),
    })
}

/// The arguments of a mapping, or of the one-line form `name=web replace_batch_size={{ size }}`.
fn pairs(layer: &Value, budget: &Budget) -> Option<Mapping> {
    let words = match budget.copy(layer).ok()? {
        Value::Mapping(map) => return Some(map),
        Value::Null => return Some(Mapping::new()),
        line => shlex::split(line.as_str()?)?,
    };
    budget.spend(VALUE_BYTES * words.len()).ok()?;
    let mut pairs: Vec<(String, String)> = Vec::new();
    let mut open = 0;
    for word in words {
        match pairs.last_mut() {
            Some((_, value)) if open > 0 => value.extend([" ", &word]),
            _ => pairs.push(word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()))?),
        }
        open = (open + word.matches("{{").count()).saturating_sub(word.matches("}}").count());
    }
    Some(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

fn word(arguments: &Value, name: &str) -> Option<String> {
    text(get(arguments, name)?).ok()
}

fn group_name(arguments: &Value) -> Option<String> {
    word(arguments, "name").or_else(|| word(arguments, "group_name"))
}

fn read_task(
    (module, arguments): &Task,
    by_group: &BTreeMap<String, Mapping>,
    budget: &Budget,
) -> Option<Group> {
    let Some(arguments) = arguments else {
        let mut reader = Reader::new(&Value::Null, None, "Ansible", budget)?;
        reader.mode(Mode::Drain);
        reader.unread("The task's arguments", "they come from a variable, or are not pairs of key=value");
        return Some(reader.finish());
    };
    if word(arguments, "state")
        .is_some_and(|state| same_word(&state, "absent") || same_word(&state, "cancelled"))
    {
        return None;
    }
    let name = group_name(arguments);
    let same_group = name.as_ref().and_then(|name| by_group.get(name));
    let mut reader = Reader::new(&Value::Null, name, "Ansible", budget)?;
    reader.read_launch(&same_group.cloned().unwrap_or_default().into());
    reader.read_launch(arguments);
    let mut arguments = Section::of(arguments);
    match module {
        Module::Group => read_replacement(&mut reader, arguments),
        Module::Refresh => {
            arguments.retain(|key| same_word(key, "strategy") || same_word(key, "preferences"));
            refresh::read(&mut reader, arguments, Caller::Api);
        }
    }
    Some(reader.finish())
}

/// Ansible grows the group by a batch before it terminates one, as changeover does by default.
fn read_replacement(reader: &mut Reader, mut arguments: Section) {
    let all = reader.read(&mut arguments, "replace_all_instances", flag).or(false);
    let named = !reader.list(&mut arguments, "replace_instances", text).is_empty();
    let batch = reader.read(&mut arguments, "replace_batch_size", number);
    if all == Some(true) {
        reader.mode(Mode::Roll);
    } else {
        reader.mode(Mode::Drain);
        reader.note(ON_REQUEST);
    }
    if named {
        reader.no_equal(
            "replace_instances",
            "a tag names no instance. Run `changeover roll GROUP --instances IDS`",
        );
    }
    if all != Some(false) || named || !batch.is_absent() {
        reader.tag("batch", batch.or(1));
        let timeout = reader.read(&mut arguments, "wait_timeout", seconds).or(WAIT_TIMEOUT);
        // It waits that long for an instance to be in service, and again for each kind of load balancer.
        let waits = 1 + reader.launch.balancers.len() as i32;
        reader.ready_timeout(timeout.map(|timeout| timeout.saturating_mul(waits)));
        reader.replace_protected();
        for check in ["lc_check", "lt_check"] {
            if reader.read(&mut arguments, check, flag) == Field::Known(false) {
                reader.no_equal(check, "up-to-date instances are replaced only by `changeover roll --all`");
            }
        }
        if reader.read(&mut arguments, "wait_for_instances", flag) == Field::Known(false) {
            reader
                .no_equal("wait_for_instances", "a rollout always waits for new instances to pass the gates");
        }
    }
    // The other arguments describe the group, and stay in the playbook.
    arguments.retain(|key| key.starts_with("replace"));
    reader.close(arguments);
}
