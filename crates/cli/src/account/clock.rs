//! The time by AWS's clock.
//!
//! The commands compare their own time with times that the functions have stored, and they store some
//! themselves. Both go wrong on a laptop whose clock is a minute out.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use aws_smithy_async::time::TimeSource;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

/// The local clock, set by the `Date` header of the first reply that it intercepts.
#[derive(Clone, Debug, Default)]
pub struct AwsClock {
    offset: Arc<OnceLock<SignedDuration>>,
}

impl TimeSource for AwsClock {
    fn now(&self) -> SystemTime {
        (Timestamp::now() + self.offset.get().copied().unwrap_or_default()).into()
    }
}

impl Intercept for AwsClock {
    fn name(&self) -> &'static str {
        "AwsClock"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let header = context.response().headers().get("date");
        if let Some(date) = header.and_then(|text| DateTimeParser::new().parse_timestamp(text).ok()) {
            self.offset.get_or_init(|| date.duration_since(Timestamp::now()));
        }
        Ok(())
    }
}
