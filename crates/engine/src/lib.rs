//! Observes AWS, asks the core what to do, acts and records.
//!
//! This is the only product code that calls the SDK. Every entry point is one pass that decides from
//! a fresh observation and the stored records, so it may be repeated, overlap itself, or die between
//! any two calls.

mod announce;
pub mod aws;
mod clients;
pub mod deployment;
pub mod drain;
mod error;
mod hooks;
mod notice;
pub mod rollout;
mod stack;
pub mod store;
mod sweep;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use aws_config::SdkConfig;
use aws_smithy_async::rt::sleep::{AsyncSleep, SharedAsyncSleep, TokioSleep};
use aws_smithy_async::time::SharedTimeSource;
use changeover_net::custom_resource::Courier;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};

pub use announce::Announced;
pub use error::{During, Error, Result, Unless};
pub use hooks::HOOK;
pub use stack::Stack;

pub struct Engine {
    pub stack: Stack,
    pub clients: clients::Clients,
    courier: Arc<dyn Courier>,
    clock: SharedTimeSource,
    sleeper: SharedAsyncSleep,
    /// Task definitions never change, so they are read once.
    definitions: Mutex<BTreeMap<String, aws::services::Definition>>,
}

impl Engine {
    pub fn new(config: &SdkConfig, stack: Stack, courier: Arc<dyn Courier>) -> Engine {
        Engine {
            stack,
            clients: clients::Clients::new(config),
            courier,
            clock: config.time_source().unwrap_or_default(),
            sleeper: config.sleep_impl().unwrap_or_else(|| SharedAsyncSleep::new(TokioSleep::new())),
            definitions: Mutex::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::try_from(self.clock.now()).unwrap_or(Timestamp::MAX)
    }

    pub async fn sleep(&self, span: SignedDuration) {
        self.sleeper.sleep(span.unsigned_abs()).await;
    }
}

/// Runs calls a few at a time, and stops at the first error. The results keep their order.
pub(crate) async fn each<T>(
    calls: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    stream::iter(calls).map(Box::pin).buffered(8).try_collect().await
}

/// Runs every job, a few at a time, whatever becomes of the others. Returns the first error.
pub(crate) async fn all_of(jobs: impl IntoIterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    let results: Vec<Result<()>> = stream::iter(jobs).map(Box::pin).buffer_unordered(8).collect().await;
    results.iter().filter_map(|result| result.as_ref().err()).for_each(|error| tracing::warn!(%error));
    results.into_iter().collect()
}
