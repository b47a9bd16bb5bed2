//! Port and HTTP checks. They run in the `probe` function, inside the instances' VPC.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

const TIMEOUT: Duration = Duration::from_secs(3);
/// How much of a greeting or a body is searched.
const MOST_BYTES: usize = 64 * 1024;

/// The simulator has its own, so that a simulation dials nothing.
pub trait Network: Send + Sync {
    /// Connects, and reads what the server says first if `wait_for_text`.
    fn greeting(&self, address: SocketAddr, wait_for_text: bool) -> BoxFuture<'_, Result<String, String>>;
    /// The status and body of a plain HTTP GET.
    fn get(&self, address: SocketAddr, path: &str) -> BoxFuture<'_, Result<(u16, String), String>>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProbeRequest {
    pub addresses: Vec<IpAddr>,
    pub tcp: Option<u16>,
    pub http: Option<(u16, String)>,
    pub reply: Option<String>,
}

/// For each address: nothing if it passed, or else the setting that it failed and why.
pub type ProbeReply = BTreeMap<IpAddr, Option<(String, String)>>;

pub async fn probe(network: &dyn Network, request: &ProbeRequest) -> ProbeReply {
    let probes = request
        .addresses
        .iter()
        .map(async |address| (*address, probe_one(network, *address, request).await.err()));
    stream::iter(probes).buffered(100).collect().await
}

/// The reply is never quoted: what a server says is not for logs and alerts.
async fn probe_one(
    network: &dyn Network,
    address: IpAddr,
    request: &ProbeRequest,
) -> Result<(), (String, String)> {
    let failed = |setting: &str, detail: String| (setting.to_owned(), detail);
    let mut text = String::new();
    if let Some(port) = request.tcp {
        let wait_for_text = request.reply.is_some() && request.http.is_none();
        let greeting = network.greeting(SocketAddr::new(address, port), wait_for_text).await;
        text = greeting.map_err(|why| failed("check-tcp", format!("port {port}: {why}")))?;
    }
    if let Some((port, path)) = &request.http {
        let answer = network.get(SocketAddr::new(address, *port), path).await;
        let (status, body) = answer.map_err(|why| failed("check-http", format!("port {port}: {why}")))?;
        if !(200..300).contains(&status) {
            return Err(failed("check-http", format!("status {status}")));
        }
        text = body;
    }
    match &request.reply {
        Some(wanted) if !text.contains(wanted) => {
            Err(failed("check-reply", format!("the reply lacks {wanted:?}")))
        }
        _ => Ok(()),
    }
}

/// The real network.
pub struct Tcp;

impl Network for Tcp {
    fn greeting(&self, address: SocketAddr, wait_for_text: bool) -> BoxFuture<'_, Result<String, String>> {
        within_timeout(async move {
            let mut stream = TcpStream::connect(address).await.map_err(|error| error.to_string())?;
            let mut greeting = Vec::with_capacity(MOST_BYTES);
            if wait_for_text {
                stream.read_buf(&mut greeting).await.map_err(|error| error.to_string())?;
            }
            Ok(String::from_utf8_lossy(&greeting).into_owned())
        })
    }

    fn get(&self, address: SocketAddr, path: &str) -> BoxFuture<'_, Result<(u16, String), String>> {
        let url = format!("http://{address}{path}");
        within_timeout(async move {
            // Only the instance itself may answer: no proxy, and no redirect to somewhere healthy.
            let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            // This is plain HTTP. Reading the system's certificates for each address would outlast the timeout.
            let client = client.tls_certs_only([]);
            let fetch = async {
                let mut response = client.build()?.get(url).send().await?;
                let mut body = Vec::new();
                while body.len() < MOST_BYTES
                    && let Some(chunk) = response.chunk().await?
                {
                    body.extend_from_slice(&chunk);
                }
                Ok((response.status().as_u16(), String::from_utf8_lossy(&body).into_owned()))
            };
            fetch.await.map_err(|error: reqwest::Error| {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            })
        })
    }
}

fn within_timeout<'a, T>(
    work: impl Future<Output = Result<T, String>> + Send + 'a,
) -> BoxFuture<'a, Result<T, String>> {
    async { tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|_| Err("no answer in 3 s".into())) }
        .boxed()
}
