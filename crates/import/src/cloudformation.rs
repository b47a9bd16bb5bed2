//! The `UpdatePolicy` of an `AWS::AutoScaling::AutoScalingGroup`.

use changeover_core::policy::{Mode, Policy, Strategy};
use jiff::SignedDuration;

use crate::document::{duration, flag, number, percent, same_word, text};
use crate::reader::{Field, Reader, Section, refusal};
use crate::refresh::{self, Caller};

/// How long CloudFormation waits for a signal unless told otherwise.
const SIGNAL_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

pub(crate) const NO_POLICY: &str = "No policy rolls this group. Write mode=roll to roll it on every change.";

pub(crate) fn read(reader: &mut Reader, resource: &mut Section) {
    let policy = reader.read(resource, "UpdatePolicy", Section::parse);
    let rolls = policy.or(Section::default()).and_then(|mut policy| {
        let rolls = read_policy(reader, &mut policy, resource);
        if policy.take("AutoScalingScheduledAction").is_some() {
            reader.no_equal("AutoScalingScheduledAction", "it replaces no instance. Keep it in the template");
        }
        reader.close(policy);
        rolls
    });
    match rolls {
        Some(true) => {
            reader.mode(Mode::Roll);
            reader.no_equal("Stack rollback", "a failed rollout rolls the group back, and not the stack");
        }
        Some(false) => {
            reader.mode(Mode::Drain);
            reader.note(NO_POLICY);
        }
        None => reader.mode(Mode::Drain),
    }
}

/// Whether the policy replaces instances, if that can be known.
fn read_policy(reader: &mut Reader, policy: &mut Section, resource: &mut Section) -> Option<bool> {
    let replaces =
        reader.read(policy, "AutoScalingReplacingUpdate", Section::parse).and_then(|mut replacing| {
            let replaces = reader.read(&mut replacing, "WillReplace", flag);
            reader.close(replacing);
            replaces
        });
    let rolling = reader.read(policy, "AutoScalingRollingUpdate", Section::parse);
    let refresh = reader.read(policy, "AutoScalingInstanceRefresh", Section::parse);
    if replaces.or(false)? {
        for (name, other) in [("AutoScalingRollingUpdate", rolling), ("AutoScalingInstanceRefresh", refresh)]
        {
            if !other.is_absent() {
                reader.no_equal(name, "WillReplace takes precedence over it");
            }
        }
        read_replacing(reader, resource);
        return Some(true);
    }
    match (rolling, refresh) {
        (Field::Absent, Field::Absent) => return Some(false),
        (Field::Known(rolling), Field::Absent) => read_rolling(reader, rolling),
        (Field::Absent, Field::Known(request)) => refresh::read(reader, request, Caller::Stack(resource)),
        (Field::Known(_), Field::Known(_)) => {
            reader.unread(
                "UpdatePolicy",
                "CloudFormation refuses a rolling update together with an instance refresh",
            );
            return None;
        }
        (Field::Unread, _) | (_, Field::Unread) => return None,
    }
    Some(true)
}

fn read_rolling(reader: &mut Reader, mut rolling: Section) {
    batches(reader, &mut rolling, &["MinInstancesInService"]);
    let pause = reader.read(&mut rolling, "PauseTime", duration);
    match reader.read(&mut rolling, "WaitOnResourceSignals", flag).or(false) {
        Some(true) => signals(reader, pause),
        Some(false) => reader.pause(pause),
        None if pause.is_absent() => {}
        None => reader.unread("PauseTime", "it is a pause or a timeout, depending on WaitOnResourceSignals"),
    }
    let mut processes = Vec::new();
    for process in reader.list(&mut rolling, "SuspendProcesses", text).into_iter().filter_map(Field::known) {
        match refusal("suspend", &process) {
            Some(reason) => reader.no_equal(&format!("SuspendProcesses {process}"), reason),
            None => processes.push(process),
        }
    }
    if !processes.is_empty() {
        // The tag takes the place of changeover's own list.
        let mut kept = Policy::default().suspend;
        kept.retain(|process| !processes.iter().any(|named| same_word(named, process)));
        reader.tag("suspend", Some([processes, kept].concat().join(" ")));
    }
    reader.replace_protected();
    tolerance(reader, &mut rolling, "MinSuccessfulInstancesPercent");
    tolerance(reader, &mut rolling, "MinActiveInstancesPercent");
    reader.close(rolling);
}

/// A new group counts as ready by its `CreationPolicy`.
fn read_replacing(reader: &mut Reader, resource: &mut Section) {
    reader.tag("strategy", Some(Strategy::BlueGreen));
    reader.note("The new instances join the same group, which keeps its name.");
    reader.replace_protected();
    let Some(mut creation) = reader.read(resource, "CreationPolicy", Section::parse).or(Section::default())
    else {
        return;
    };
    let mut signal_timeout = None;
    if let Some(mut signal) = reader.read(&mut creation, "ResourceSignal", Section::parse).known() {
        let timeout = reader.read(&mut signal, "Timeout", duration);
        if reader.read(&mut signal, "Count", number) != Field::Known(0) {
            signal_timeout = Some(timeout);
        }
        reader.close(signal);
    }
    match signal_timeout {
        Some(timeout) => signals(reader, timeout),
        None => reader.pause(Field::Absent),
    }
    if let Some(mut share) = reader.read(&mut creation, "AutoScalingCreationPolicy", Section::parse).known() {
        tolerance(reader, &mut share, "MinSuccessfulInstancesPercent");
        reader.close(share);
    }
    reader.close(creation);
}

/// The batch and the floor, which Heat took over from CloudFormation with their defaults.
pub(crate) fn batches(reader: &mut Reader, rolling: &mut Section, floor_names: &[&str]) {
    let batch = reader.read(rolling, "MaxBatchSize", number).or(1);
    let floors = floor_names.iter().map(|name| reader.read(rolling, name, number));
    let floor = floors.fold(Field::Absent, |first, next| first.or_else(|| next)).or(0);
    reader.tag("batch", batch);
    reader.tag("min-in-service", floor);
    if floor == Some(0) {
        reader.note(
            "min-in-service=0 lets a batch go before its replacements are up. Leave it out to launch first.",
        );
    }
}

fn signals(reader: &mut Reader, timeout: Field<SignedDuration>) {
    reader.tag("check-signal", Some("yes"));
    reader.ready_timeout(timeout.or(SIGNAL_TIMEOUT));
    reader.note("In place of cfn-signal, each instance must tag itself changeover:signal=ready.");
}

/// At 100% no instance may fail, which is changeover's default too.
fn tolerance(reader: &mut Reader, section: &mut Section, name: &str) {
    if let Field::Known(..100) = reader.read(section, name, percent) {
        reader
            .no_equal(name, "every instance must pass. max-failures sets how many may fail and be replaced");
    }
}
