//! How running code reaches the simulated cloud: as the AWS SDK's HTTP client, clock and timer.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use aws_smithy_async::rt::sleep::{AsyncSleep, Sleep};
use aws_smithy_async::time::TimeSource;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;

use super::clock::Clock;
use crate::Failure;
use crate::fleet::Answer;
use crate::platform::{CALL_TIME, Cloud, Fate, invoke_output};
use crate::time::Moment;
use crate::wire::{Call, Request, Response};

/// How long a caller with no read timeout of its own waits for a reply that is lost.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

/// Its futures make progress only inside the [`Simulation`](super::Simulation) that it came from.
#[derive(Clone)]
pub struct Connection {
    cloud: Arc<Mutex<Cloud>>,
    pub(super) clock: Arc<Clock>,
    patience: Duration,
    call_time: Duration,
}

impl Connection {
    pub(super) fn new(cloud: Cloud) -> Self {
        Self {
            cloud: Arc::new(Mutex::new(cloud)),
            clock: Clock::new(),
            patience: DEFAULT_PATIENCE,
            call_time: CALL_TIME,
        }
    }

    pub(super) fn with_call_time(self, call_time: Duration) -> Self {
        Self { call_time, ..self }
    }

    pub(super) fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.cloud.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn moment(&self) -> Moment {
        self.clock.moment()
    }

    /// Makes one API call. None means that the reply was lost.
    pub async fn send(&self, request: &Request) -> Option<Response> {
        let call = match Call::decode(request) {
            Ok(call) => call,
            Err(refusal) => return Some(*refusal),
        };
        self.clock.sleep(self.call_time / 2).await;
        let fate = self.cloud().call(&call);
        let outcome = match fate {
            Fate::Answered(outcome) => outcome,
            Fate::Invoked(reply) => {
                Ok(invoke_output(reply.await.unwrap_or_else(|_| Err(Failure::new("Lambda.Unknown", "")))))
            }
            Fate::Lost => return None,
            // An error would let the handler clean up. It is dropped where it stands instead.
            Fate::CallerDied => std::future::pending().await,
        };
        self.clock.sleep(self.call_time / 2).await;
        Some(call.encode(&outcome))
    }

    /// Connects to a port of a simulated instance. None means that nothing listens there.
    pub async fn dial(&self, address: SocketAddr) -> Option<Answer> {
        self.clock.sleep(CALL_TIME).await;
        self.cloud().fleet.dial(address.ip(), address.port())
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated AWS")
    }
}

impl HttpClient for Connection {
    fn http_connector(&self, settings: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(Self {
            patience: settings.read_timeout().unwrap_or(DEFAULT_PATIENCE),
            ..self.clone()
        })
    }
}

impl HttpConnector for Connection {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connection = self.clone();
        HttpConnectorFuture::new(async move {
            let uri: http::Uri =
                request.uri().parse().map_err(|error| ConnectorError::user(Box::new(error)))?;
            let body = request.body().bytes().unwrap_or_default();
            let request = Request::new(uri.path(), |name| request.headers().get(name), body);
            let Some(response) = connection.send(&request).await else {
                connection.clock.sleep(connection.patience).await;
                return Err(ConnectorError::timeout("the reply was lost".into()));
            };
            HttpResponse::try_from(response.map(SdkBody::from))
                .map_err(|error| ConnectorError::user(error.into()))
        })
    }
}

impl TimeSource for Connection {
    fn now(&self) -> SystemTime {
        self.clock.system_time()
    }
}

impl AsyncSleep for Connection {
    fn sleep(&self, duration: Duration) -> Sleep {
        Sleep::new(self.clock.sleep(duration))
    }
}
