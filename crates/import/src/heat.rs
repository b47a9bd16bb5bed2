//! OpenStack Heat's rolling updates.

use changeover_core::policy::Mode;

use crate::cloudformation::{NO_POLICY, batches};
use crate::document::{duration, seconds};
use crate::reader::{Field, Reader, Section};

/// An `OS::Heat::AutoScalingGroup` rolls even without `rolling_updates`, one member at a time.
pub(crate) fn read_properties(reader: &mut Reader, resource: &mut Section) {
    let properties = reader.read(resource, "properties", Section::parse);
    let rolling = properties.and_then(|mut all| reader.read(&mut all, "rolling_updates", Section::parse));
    match rolling.or(Section::default()) {
        Some(rolling) => read_rolling(reader, rolling),
        None => reader.mode(Mode::Drain),
    }
}

/// `RollingUpdate` of an instance group, or `rolling_update` of a resource group.
pub(crate) fn read_update_policy(reader: &mut Reader, resource: &mut Section) {
    let rolling = reader.read(resource, "update_policy", Section::parse).and_then(|mut policy| {
        let rolling = reader.read(&mut policy, "rolling_update", Section::parse);
        if policy.take("batch_create").is_some() {
            reader.no_equal("batch_create", "Auto Scaling launches a new group's instances all at once");
        }
        reader.close(policy);
        rolling
    });
    match rolling {
        Field::Known(rolling) => read_rolling(reader, rolling),
        Field::Unread => reader.mode(Mode::Drain),
        Field::Absent => {
            reader.mode(Mode::Drain);
            reader.note(NO_POLICY);
        }
    }
}

fn read_rolling(reader: &mut Reader, mut rolling: Section) {
    reader.mode(Mode::Roll);
    batches(reader, &mut rolling, &["min_in_service", "MinInstancesInService"]);
    // An instance group writes its pause in ISO 8601, and the other groups in seconds.
    let pause = reader.read(&mut rolling, "pause_time", |value| {
        seconds(value).or_else(|_| duration(value)).map_err(|reason| reason + ", or a number of seconds")
    });
    reader.pause(pause);
    reader.close(rolling);
}
