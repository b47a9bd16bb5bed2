//! Observes AWS, asks the core what to do, acts and records.
//!
//! [`aws`] makes every SDK call, [`store`] keeps the records and [`alerts`] tells people. The other
//! modules are workflows over those three. Each entry point is one pass that decides from a fresh
//! observation and the stored records, so it may be repeated, overlap itself, or die between any two calls.

pub mod alerts;
pub mod aws;
mod concurrent;
pub mod custom_resource;
pub mod drain;
mod error;
mod freeze;
pub mod groups;
mod hooks;
mod lookup;
pub mod members;
mod placement;
pub mod records;
mod removal;
pub mod repoint;
pub mod requests;
pub mod rollout;
mod scale_out;
mod stack;
pub mod status;
pub mod store;
pub mod sweep;
mod tasks;
mod troubles;
mod upkeep;
mod way_back;

use std::sync::Arc;

use changeover_net::custom_resource::CfnResponder;
use jiff::Timestamp;

use self::alerts::Alerts;
use self::aws::Aws;
pub use self::concurrent::each;
pub use self::error::{Error, Result, Unless, refuse};
pub use self::stack::Stack;
use self::store::Store;

pub struct Engine {
    pub aws: Arc<Aws>,
    pub store: Store,
    pub alerts: Alerts,
    pub stack: Stack,
    pub responder: Arc<dyn CfnResponder>,
}

impl Engine {
    pub fn new(aws: Arc<Aws>, stack: Stack, responder: Arc<dyn CfnResponder>) -> Engine {
        let store = Store::new(aws.clone(), &stack.table);
        let alerts = Alerts::new(aws.clone(), store.clone(), &stack.alert_topic);
        Engine { aws, store, alerts, stack, responder }
    }

    pub fn now(&self) -> Timestamp {
        self.aws.now()
    }
}
