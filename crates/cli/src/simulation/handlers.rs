//! The real handlers and commands, with an SDK that talks to the simulator.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use changeover_engine::Engine;
use changeover_engine::aws::Aws;
use changeover_functions::{Handler, handler};
use changeover_net::custom_resource::CfnResponder;
use changeover_net::probe::{Network, probe};
use changeover_sim::api::REGION;
use changeover_sim::time::Moment;
use changeover_sim::{Code, Connection, Failure, Stack};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde_json::{Value, from_value, json};
use tracing::Instrument;

use crate::steering;

pub struct Handlers {
    functions: Vec<Rc<Deployed>>,
    /// What a person at a terminal uses.
    pub operator: Rc<Engine>,
    pub answers: Arc<Answers>,
}

struct Deployed {
    name: String,
    binary: Binary,
}

enum Binary {
    Handlers(Handler, Box<Engine>),
    Probe(Ports),
}

impl Binary {
    async fn invoke(&self, event: Value) -> Result<Value, changeover_functions::Failure> {
        match self {
            Binary::Handlers(handler, engine) => handler(engine, event).await,
            Binary::Probe(ports) => Ok(json!(probe(ports, &from_value(event)?).await)),
        }
    }
}

impl Handlers {
    pub fn new(stack: &Stack, connection: &Connection) -> anyhow::Result<Self> {
        let config = sdk_config(connection);
        let answers = Arc::new(Answers { connection: connection.clone(), sent: Mutex::default() });
        let engine = |stack| Engine::new(Arc::new(Aws::new(&config)), stack, answers.clone());
        let deploy = |declared: &changeover_sim::stack::Function| {
            let name = declared.handler.clone();
            let binary = if name == "probe" {
                Binary::Probe(Ports(connection.clone()))
            } else {
                let handler = handler(&name).with_context(|| format!("no handler is named {name}"))?;
                let stack =
                    changeover_engine::Stack::from_env(|name| declared.environment.get(name).cloned());
                Binary::Handlers(
                    handler,
                    Box::new(engine(stack.with_context(|| format!("{name} cannot start"))?)),
                )
            };
            anyhow::Ok(Rc::new(Deployed { name, binary }))
        };
        Ok(Self {
            functions: stack.functions.iter().map(deploy).collect::<Result<_, _>>()?,
            operator: Rc::new(engine(changeover_engine::Stack::from_outputs(|name| {
                stack.outputs.get(name).cloned()
            })?)),
            answers,
        })
    }
}

impl Code for Handlers {
    fn invoke(&self, function: usize, event: Value) -> LocalBoxFuture<'static, Result<Value, Failure>> {
        let deployed = self.functions[function].clone();
        let span = tracing::info_span!("function", name = %deployed.name);
        let handler = async move {
            let reply = deployed.binary.invoke(event).await;
            reply.map_err(|failure| Failure::new(failure.name(), failure.to_string()))
        };
        handler.instrument(span).boxed_local()
    }

    fn run(&self, line: &str) -> LocalBoxFuture<'static, Result<String, String>> {
        let (line, engine) = (line.to_owned(), self.operator.clone());
        async move { steering::run_line(&line, &engine).await.map_err(|error| format!("{error:#}")) }
            .boxed_local()
    }
}

/// Built from nothing, so that no variable, profile or real credential of the user's comes into it.
fn sdk_config(connection: &Connection) -> SdkConfig {
    let credentials = Credentials::new("simulated", "simulated", None, None, "simulator");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static(REGION))
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .identity_cache(IdentityCache::no_cache())
        .retry_config(RetryConfig::standard())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .http_client(connection.clone())
        .time_source(connection.clone())
        .sleep_impl(connection.clone())
        .build()
}

/// Keeps what custom resources answer, so that a simulation dials nothing.
pub struct Answers {
    connection: Connection,
    sent: Mutex<Vec<(Moment, String)>>,
}

impl Answers {
    /// Each answer's time and body.
    pub fn sent(&self) -> Vec<(Moment, String)> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl CfnResponder for Answers {
    fn put(&self, _url: &str, body: String) -> BoxFuture<'_, Result<(), String>> {
        self.sent.lock().unwrap_or_else(PoisonError::into_inner).push((self.connection.moment(), body));
        async { Ok(()) }.boxed()
    }
}

struct Ports(Connection);

const REFUSED: &str = "connection refused";

impl Network for Ports {
    fn greeting(&self, address: SocketAddr, wait_for_text: bool) -> BoxFuture<'_, Result<String, String>> {
        async move {
            let answer = self.0.dial(address).await.ok_or(REFUSED)?;
            Ok(if wait_for_text { answer.greeting } else { String::new() })
        }
        .boxed()
    }

    fn get(&self, address: SocketAddr, _path: &str) -> BoxFuture<'_, Result<(u16, String), String>> {
        async move {
            let answer = self.0.dial(address).await.ok_or(REFUSED)?;
            Ok((answer.status, answer.body))
        }
        .boxed()
    }
}
