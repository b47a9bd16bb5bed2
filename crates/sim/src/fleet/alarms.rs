//! CloudWatch alarms.

use serde_json::json;

use super::{Fleet, Kind, arn};
use crate::scenario::AlarmState;
use crate::time::Moment;

#[derive(Default)]
pub(super) struct Alarm {
    pub state: AlarmState,
    pub since: Moment,
    /// Each change of state, with the state before it and after it.
    pub history: Vec<(Moment, AlarmState, AlarmState)>,
    /// Empty for a metric alarm.
    pub any_of: Vec<String>,
    pub is_log: bool,
    /// The scaling policy that it runs when it fires.
    pub action: Option<String>,
}

pub(super) fn alarm_arn(name: &str) -> String {
    arn("cloudwatch", format_args!("alarm:{name}"))
}

impl Fleet {
    pub(super) fn set_alarm(&mut self, name: &str, state: AlarmState) {
        let alarm = self.alarms.entry(name.to_owned()).or_default();
        let previous = std::mem::replace(&mut alarm.state, state);
        if previous == state {
            return;
        }
        alarm.since = self.now;
        alarm.history.push((self.now, previous, state));
        let detail =
            json!({ "alarmName": name, "state": { "value": state }, "previousState": { "value": previous } });
        self.announce("aws.cloudwatch", "CloudWatch Alarm State Change", vec![alarm_arn(name)], detail);
        self.note(None, None, Kind::Alarm { name: name.to_owned(), firing: state == AlarmState::Alarm });

        let fires = |part: &String| self.alarms.get(part).is_some_and(|part| part.state == AlarmState::Alarm);
        let composites = self.alarms.iter().filter(|(_, alarm)| alarm.any_of.iter().any(|part| part == name));
        let changes: Vec<_> =
            composites.map(|(name, alarm)| (name.clone(), alarm.any_of.iter().any(fires))).collect();
        for (composite, fires) in changes {
            self.set_alarm(&composite, if fires { AlarmState::Alarm } else { AlarmState::Ok });
        }
    }
}
