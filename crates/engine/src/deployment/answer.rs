//! Delivering a custom resource's answer, which goes to a presigned URL and not through the SDK.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub trait Courier: Send + Sync {
    /// An error never holds the URL, since whoever has that can answer in changeover's place.
    fn put(&self, url: &str, body: String) -> BoxFuture<'_, Result<(), String>>;
}

/// The real one.
pub struct Https;

impl Courier for Https {
    fn put(&self, url: &str, body: String) -> BoxFuture<'_, Result<(), String>> {
        let url = url.to_owned();
        async move {
            let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let client = client.timeout(Duration::from_secs(5)).build().map_err(|error| error.to_string())?;
            // The URL is signed for a request with no content type.
            match client.put(url).body(body).send().await {
                Ok(reply) if reply.status().is_success() => Ok(()),
                Ok(reply) => Err(format!("status {}", reply.status())),
                Err(error) => Err(error.without_url().to_string()),
            }
        }
        .boxed()
    }
}
