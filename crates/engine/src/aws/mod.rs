//! Calls to AWS, with their paging and batch limits. SDK types become the core's model here.

pub mod balancers;
pub mod documents;
pub mod ecs;
pub mod executions;
pub mod groups;
pub mod launch;
pub mod machines;
pub mod scaling;
pub mod services;
pub mod sets;
pub mod surroundings;

use aws_smithy_types::DateTime;
use jiff::Timestamp;

pub fn timestamp(time: &DateTime) -> Option<Timestamp> {
    Timestamp::new(time.secs(), time.subsec_nanos() as i32).ok()
}

fn owned(text: Option<&str>) -> String {
    text.unwrap_or_default().to_owned()
}

fn count(number: impl Into<Option<i32>>) -> u32 {
    number.into().and_then(|number| u32::try_from(number).ok()).unwrap_or(0)
}

/// The last part of an ARN.
pub fn short_name(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}
