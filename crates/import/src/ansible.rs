//! Ansible's tasks that replace a group's instances.

use changeover_core::policy::{Mode, show_duration};
use jiff::SignedDuration;
use serde_norway::{Mapping, Value};

use crate::Group;
use crate::document::{entries, flag, get, number, same_word, seconds, text};
use crate::reader::{Field, Reader, Section};
use crate::refresh::{self, Caller, ON_REQUEST};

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

/// Arguments for modules, the nearest to the task last.
type Arguments = Vec<(Module, Value)>;

pub(crate) fn groups(document: &Value) -> Vec<Group> {
    let mut found = Vec::new();
    walk(document, &Arguments::new(), &mut found);
    // One task often creates a group, and another replaces its instances.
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

/// Only lists of tasks are entered: a variable may well be named `autoscaling_group`.
fn walk(node: &Value, inherited: &Arguments, found: &mut Vec<Group>) {
    if let Value::Sequence(items) = node {
        return items.iter().for_each(|item| walk(item, inherited, found));
    }
    let mut defaults = inherited.clone();
    let own = get(node, "module_defaults").into_iter().flat_map(entries);
    defaults.extend(own.filter_map(|(name, arguments)| Some((Module::named(&name)?, arguments.clone()))));
    if let Some((module, arguments)) = invocation(node) {
        let layers = defaults.iter().filter(|(other, _)| *other == module).map(|(_, layer)| layer);
        found.extend(read_task(module, layers.chain(get(node, "args")).chain([&arguments])));
    }
    for tasks in TASK_LISTS.iter().filter_map(|name| get(node, name)) {
        walk(tasks, &defaults, found);
    }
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
fn pairs(layer: &Value) -> Option<Mapping> {
    let line = match layer {
        Value::Mapping(map) => return Some(map.clone()),
        Value::Null => return Some(Mapping::new()),
        line => line.as_str()?,
    };
    let mut pairs: Vec<(String, String)> = Vec::new();
    for word in shlex::split(line)? {
        match pairs.last_mut() {
            Some((_, value)) if value.matches("{{").count() > value.matches("}}").count() => {
                value.extend([" ", &word])
            }
            _ => pairs.push(word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()))?),
        }
    }
    Some(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

fn read_task<'a>(module: Module, layers: impl Iterator<Item = &'a Value>) -> Option<Group> {
    let Some(layers) = layers.map(pairs).collect::<Option<Vec<_>>>() else {
        let mut reader = Reader::new(&Value::Null, None, "Ansible");
        reader.mode(Mode::Drain);
        reader.unread("The task's arguments", "they come from a variable, or are not pairs of key=value");
        return Some(reader.finish());
    };
    let arguments = Value::Mapping(layers.into_iter().flatten().collect());
    let word = |name: &str| get(&arguments, name).and_then(|value| text(value).ok());
    if word("state").is_some_and(|state| same_word(&state, "absent") || same_word(&state, "cancelled")) {
        return None;
    }
    let mut reader = Reader::new(&Value::Null, word("name").or_else(|| word("group_name")), "Ansible");
    let mut arguments = Section::of(&arguments);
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
        reader.tag("ready-timeout", timeout.map(show_duration));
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
