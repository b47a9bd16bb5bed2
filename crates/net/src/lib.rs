//! The requests that do not go through the AWS SDK. The `probe` binary needs nothing else of changeover.

pub mod custom_resource;
pub mod probe;
