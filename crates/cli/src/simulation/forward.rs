//! Passes the fleet's messages on to an emulator that runs the functions.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use reqwest::Url;
use serde_json::Value;

/// An address on this machine. A simulation never sends anything further.
#[derive(Debug, Clone)]
pub struct LoopbackUrl(Url);

impl FromStr for LoopbackUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| error.to_string())?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        match is_loopback && url.scheme() == "http" {
            true => Ok(Self(url)),
            false => Err("it must be an http URL on this machine, such as http://127.0.0.1:9000".to_owned()),
        }
    }
}

/// POSTs each message that it is sent, in order. It has a thread of its own, because the receiver
/// may call the simulator before it answers.
pub fn forward_to(LoopbackUrl(url): LoopbackUrl) -> anyhow::Result<Sender<Value>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(30))
        .build()?;
    let (sender, messages) = mpsc::channel::<Value>();
    thread::spawn(move || {
        for message in messages {
            let request =
                client.post(url.clone()).header("content-type", "application/json").body(message.to_string());
            if let Err(error) = runtime.block_on(async { request.send().await?.error_for_status() }) {
                eprintln!("a message was not forwarded: {:#}", anyhow::Error::from(error));
            }
        }
    });
    Ok(sender)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_accepted() {
        for (url, accepted) in [
            ("http://127.0.0.1:9000/events", true),
            ("http://LOCALHOST", true),
            ("http://[::1]:1", true),
            ("http://127.0.0.1.example.invalid", false),
            ("http://127.0.0.1@example.invalid", false),
            ("127.0.0.1:9000", false),
        ] {
            assert_eq!(url.parse::<LoopbackUrl>().is_ok(), accepted, "{url}");
        }
    }
}
