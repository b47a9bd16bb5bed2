//! A custom resource's request, and its answer, which goes to a presigned URL.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An answer holds 4,096 bytes, of which the ids can take 1,500.
const MOST_REASON_BYTES: usize = 1200;

/// Only what an answer cannot do without is required, so that a bad request is answered too.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Request {
    pub request_type: String,
    #[serde(rename = "ResponseURL")]
    pub response_url: String,
    pub stack_id: String,
    pub request_id: String,
    logical_resource_id: String,
    physical_resource_id: Option<String>,
    /// Left out of a state machine's input: it may be large, or hold secrets.
    #[serde(default, skip_serializing)]
    pub resource_properties: Value,
}

impl Request {
    /// The body to put to the request's URL.
    pub fn answer(&self, status: &str, reason: &str) -> String {
        // Another id would have CloudFormation delete the resource that has the present one.
        let physical = self.physical_resource_id.as_ref().unwrap_or(&self.logical_resource_id);
        let body = json!({
            "Status": status,
            "Reason": shortened(reason),
            "PhysicalResourceId": physical,
            "StackId": self.stack_id,
            "RequestId": self.request_id,
            "LogicalResourceId": self.logical_resource_id,
        });
        body.to_string()
    }
}

/// As much of a reason as an answer can hold.
pub fn shortened(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MOST_REASON_BYTES)]
}

/// Answers `Custom::ChangeoverStartCheck`. A binary that cannot start never gets here, and the resource times out.
pub async fn confirm_start(responder: &dyn CfnResponder, request: &Request) -> Result<(), String> {
    responder.put(&request.response_url, request.answer("SUCCESS", "The binary starts.")).await
}

pub trait CfnResponder: Send + Sync {
    /// An error never holds the URL, since whoever has that can answer in changeover's place.
    fn put(&self, url: &str, body: String) -> BoxFuture<'_, Result<(), String>>;
}

/// The real one.
pub struct Https;

impl CfnResponder for Https {
    fn put(&self, url: &str, body: String) -> BoxFuture<'_, Result<(), String>> {
        let url = url.to_owned();
        async move {
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let client = client.timeout(Duration::from_secs(5)).build().map_err(|error| error.to_string())?;
            let put = async || {
                // The URL is signed for a request with no content type.
                match client.put(&url).body(body.clone()).send().await {
                    Ok(reply) if reply.status().is_success() => Ok(()),
                    Ok(reply) => Err(format!("status {}", reply.status())),
                    Err(error) => Err(error.without_url().to_string()),
                }
            };
            // An answer that is lost leaves the stack waiting.
            for pause in [1, 2] {
                if put().await.is_ok() {
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_secs(pause)).await;
            }
            put().await
        }
        .boxed()
    }
}
