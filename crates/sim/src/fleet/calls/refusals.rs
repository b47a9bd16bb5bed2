//! Calls that are refused whatever they ask: by a rate limit, or because the scenario says so.

use std::collections::BTreeMap;

use crate::api::{ApiError, Service};
use crate::scenario::Aws;
use crate::time::{Moment, SECOND};

#[derive(Default)]
pub(in crate::fleet) struct Refusals {
    /// For each token bucket, when it will be full again.
    pub(super) buckets: BTreeMap<&'static str, Moment>,
    failing: BTreeMap<String, (ApiError, Moment)>,
}

impl Refusals {
    pub fn fail(&mut self, operation: &str, code: &str, message: Option<&str>, until: Moment) {
        let is_server =
            ["ServerException", "InternalFailure", "InternalError", "ResourceContention"].contains(&code);
        let error = ApiError::new(code, message.unwrap_or("The scenario makes this call fail."));
        let error = ApiError { status: if is_server { 500 } else { 400 }, ..error };
        self.failing.insert(operation.to_owned(), (error, until));
    }

    pub(super) fn failure(&self, operation: &str, now: Moment) -> Option<&ApiError> {
        self.failing.get(operation).filter(|(_, until)| now < *until).map(|(error, _)| error)
    }

    pub(super) fn take_token(
        &mut self,
        service: Service,
        operation: &str,
        aws: &Aws,
        now: Moment,
    ) -> Result<(), ApiError> {
        let rate = u64::from(aws.auto_scaling_rate);
        let (bucket, burst, per_second) = match (service, operation) {
            (Service::AutoScaling, _) if operation.starts_with("Describe") => ("group reads", 5 * rate, rate),
            (Service::AutoScaling, _) => ("group writes", 5 * rate, rate),
            (Service::Ecs, "ListClusters") => ("clusters", 50, 20),
            (Service::Ecs, "DescribeCapacityProviders") => ("providers", 50, 20),
            (Service::Ecs, "DescribeTaskDefinition") => ("definitions", 50, 20),
            (Service::Ecs, "ListServices" | "DescribeServices") => ("services", 100, 20),
            (
                Service::Ecs,
                "UpdateContainerInstancesState" | "StopTask" | "PutAttributes" | "DeleteAttributes",
            ) => ("writes", 100, 40),
            (Service::Ecs, _) => ("resources", 100, 20),
            _ => return Ok(()),
        };
        let (full_at, refill) = (self.buckets.entry(bucket).or_default(), SECOND / per_second);
        if full_at.since(now) + refill > burst * refill {
            let code = if service == Service::Ecs { "ThrottlingException" } else { "Throttling" };
            return Err(ApiError::new(code, "Rate exceeded"));
        }
        *full_at = now.max(*full_at) + refill;
        Ok(())
    }
}
