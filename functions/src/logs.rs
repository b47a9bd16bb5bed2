//! One flat JSON object to a line, so that a query can filter on `group`, `instance` or `rollout`.
//!
//! An event with the fields `metric` and `value` is also a metric in CloudWatch's embedded format.

use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use serde_json::{Map, Value, json};
use tracing::subscriber::DefaultGuard;
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields, MakeWriter};
use tracing_subscriber::registry::LookupSpan;

/// Sends this thread's logs to `writer` while the guard lives. `RUST_LOG` chooses what to keep.
pub fn log_to(
    writer: impl for<'a> MakeWriter<'a, Writer: io::Write> + Send + Sync + 'static,
) -> DefaultGuard {
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("warn,changeover=info,metrics=info"));
    let builder = tracing_subscriber::fmt().fmt_fields(JsonFields::new()).event_format(Flat);
    tracing::subscriber::set_default(builder.with_writer(writer).with_env_filter(filter).finish())
}

/// The library's own JSON format nests the fields of spans in a list, where no query finds them.
struct Flat;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for Flat {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let parse = |fields: &str| serde_json::from_str::<Map<String, Value>>(fields).unwrap_or_default();
        let mut line = Map::new();
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            line.extend(
                span.extensions().get::<FormattedFields<JsonFields>>().into_iter().flat_map(|it| parse(it)),
            );
        }
        let mut own = String::new();
        context.format_fields(Writer::new(&mut own), event)?;
        line.extend(parse(&own));
        line.insert("level".into(), event.metadata().level().as_str().into());
        embed_metric(&mut line);
        writeln!(writer, "{}", Value::Object(line))
    }
}

/// A metric has no dimensions, since each value of one would be billed as a metric of its own.
fn embed_metric(line: &mut Map<String, Value>) {
    let Some(name) = line.get("metric").and_then(Value::as_str).map(str::to_owned) else { return };
    let Some(value) = line.remove("value") else { return };
    let unit = if name.ends_with("Seconds") { "Seconds" } else { "Count" };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let directive =
        json!({ "Namespace": "changeover", "Dimensions": [[]], "Metrics": [{ "Name": name, "Unit": unit }] });
    line.insert("_aws".into(), json!({ "Timestamp": now, "CloudWatchMetrics": [directive] }));
    line.insert(name, value);
}
