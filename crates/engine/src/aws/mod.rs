//! Every call to AWS, with its paging and batch limits. SDK types become the core's model here.
//!
//! Nothing here knows a record, or makes a choice.

pub mod account;
pub mod activities;
mod alarms;
mod balancers;
mod clients;
pub(crate) mod documents;
pub mod executions;
mod groups;
mod hooks;
mod host_list;
mod hosts;
mod instances;
mod launch;
pub mod launch_settings;
mod messages;
mod repoint;
mod scaling;
mod services;
pub mod stacks;
mod stopped;
pub(crate) mod table;
pub mod tasks;

use std::collections::BTreeMap;
use std::sync::Mutex;

use aws_config::SdkConfig;
use aws_smithy_async::future::timeout::Timeout;
use aws_smithy_async::rt::sleep::{AsyncSleep, SharedAsyncSleep, TokioSleep};
use aws_smithy_async::time::SharedTimeSource;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::DateTime;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use changeover_core::{InstanceId, TaskDefinition, TaskDetails};
use jiff::{SignedDuration, Timestamp};

use crate::error::is_throttle;
use crate::{Error, Result};

pub struct Aws {
    clients: clients::Clients,
    clock: SharedTimeSource,
    sleeper: SharedAsyncSleep,
    /// Task definitions never change, so they are read once.
    definitions: Mutex<BTreeMap<String, TaskDefinition>>,
    /// Nor do tasks that have stopped. By cluster and ARN, for as long as ECS lists them.
    stopped: Mutex<BTreeMap<String, BTreeMap<String, TaskDetails>>>,
    /// By cluster.
    host_lists: Mutex<BTreeMap<String, host_list::HostList>>,
}

impl Aws {
    pub fn new(config: &SdkConfig) -> Aws {
        Aws {
            clients: clients::Clients::new(config),
            clock: config.time_source().unwrap_or_default(),
            sleeper: config.sleep_impl().unwrap_or_else(|| SharedAsyncSleep::new(TokioSleep::new())),
            definitions: Mutex::default(),
            stopped: Mutex::default(),
            host_lists: Mutex::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::try_from(self.clock.now()).unwrap_or(Timestamp::MAX)
    }

    pub async fn sleep(&self, span: SignedDuration) {
        self.sleeper.sleep(span.unsigned_abs()).await;
    }

    /// None if `work` was cut off at the deadline.
    pub async fn until<T>(&self, deadline: Timestamp, work: impl Future<Output = T>) -> Option<T> {
        let left = deadline.duration_since(self.now()).try_into().unwrap_or_default();
        Timeout::new(work, self.sleeper.sleep(left)).await.ok()
    }
}

/// Names the operation in an SDK error.
trait During<T> {
    fn during(self, operation: &'static str) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error + 'static> During<T>
    for Result<T, SdkError<E, HttpResponse>>
{
    fn during(self, operation: &'static str) -> Result<T> {
        self.map_err(|error| {
            let code = owned(error.code());
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            let message = match error.message() {
                Some(message) => message.to_owned(),
                None => causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
            };
            let refused = error.raw_response().is_some_and(|response| response.status().is_client_error());
            Error::Aws { operation, transient: !refused || is_throttle(&code), code, message }
        })
    }
}

fn timestamp(time: &DateTime) -> Option<Timestamp> {
    Timestamp::new(time.secs(), time.subsec_nanos() as i32).ok()
}

/// For text, and for the SDK's enums.
fn owned(text: Option<impl AsRef<str>>) -> String {
    text.map(|text| text.as_ref().to_owned()).unwrap_or_default()
}

fn count(number: impl Into<Option<i32>>) -> u32 {
    number.into().and_then(|number| u32::try_from(number).ok()).unwrap_or(0)
}

/// The last part of an ARN.
fn short_name(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

fn id_list(ids: &[InstanceId]) -> Option<Vec<String>> {
    Some(ids.iter().map(|id| id.0.clone()).collect())
}
