//! Offers the simulated cloud on a loopback port.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::{HeaderMap, StatusCode, Uri};
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Pace, Simulation};
use crate::platform::{CALL_TIME, Caller};
use crate::time::{self, Moment, SECOND};
use crate::wire;

/// What moves the simulated clock.
#[derive(Debug, Clone, Copy)]
pub enum Timing {
    /// The real clock, at this many simulated seconds to the real one.
    Paced(f64),
    /// `POST /advance/SECONDS` and nothing else, so a caller's own speed does not count.
    Stepped,
}

enum Message {
    Call(Box<wire::Request>, oneshot::Sender<wire::Response>),
    Result(oneshot::Sender<Value>),
    Advance(Moment, oneshot::Sender<Value>),
    Stop,
}

/// Takes signed AWS calls of any credentials. `GET /result` gives the result as it stands.
pub struct Server {
    address: SocketAddr,
    inbox: Receiver<Message>,
    close: oneshot::Sender<()>,
    listening: JoinHandle<io::Result<()>>,
}

impl Server {
    /// Port 0 picks a free one. From here on, SIGINT and SIGTERM end the run instead of the process.
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (sender, inbox) = mpsc::channel();
        let (close, closed) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            stop_on_signals(&sender)?;
            tokio::net::TcpListener::from_std(listener)?
        };
        let routes = Router::new()
            .route("/result", get(result))
            .route("/advance/{seconds}", post(advance))
            .fallback(call)
            .with_state(sender);
        let listening = thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    served = axum::serve(listener, routes) => served,
                    _ = closed => Ok(()),
                }
            })
        });
        Ok(Self { address, inbox, close, listening })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Runs until a signal comes, or a paced clock passes the scenario's `until`. `observe` gets a look
    /// after each step.
    pub fn run(
        self,
        simulation: &mut Simulation,
        timing: Timing,
        mut observe: impl FnMut(&mut Simulation),
    ) -> io::Result<()> {
        // Functions that run elsewhere compare the fleet's launch times with their own clock.
        if simulation.code.is_none() || matches!(timing, Timing::Stepped) {
            time::start_now();
        }
        simulation.begin();
        let (pace, call_time) = match timing {
            Timing::Paced(speed) => (Some(Pace::new(speed)), CALL_TIME),
            Timing::Stepped => (None, Duration::ZERO),
        };
        while pace.is_none() || simulation.now() < simulation.until {
            let message = match pace {
                Some(pace) => {
                    let message = self.inbox.recv_timeout(pace.until(simulation.next_due())).ok();
                    // One step at a time, so that callers and signals are heard even if the pace is too fast to keep.
                    simulation.step(pace.now());
                    message
                }
                None => self.inbox.recv().ok(),
            };
            match message {
                Some(Message::Call(request, reply)) => simulation.answer(*request, call_time, reply),
                Some(Message::Result(reply)) => _ = reply.send(simulation.result()),
                Some(Message::Advance(to, reply)) if pace.is_none() => _ = reply.send(simulation.advance(to)),
                Some(Message::Advance(..)) => {}
                Some(Message::Stop) => break,
                None => {}
            }
            observe(simulation);
        }
        drop(self.close);
        self.listening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Simulation {
    /// Stops early when the fleet has sent something, since the caller may want to act on it.
    fn advance(&mut self, to: Moment) -> Value {
        let mut messages = self.take_outbox();
        while messages.is_empty() && self.now() < to.min(self.until) {
            self.step(to);
            messages = self.take_outbox();
        }
        json!({ "seconds": time::seconds(self.now().0), "over": self.is_over(), "messages": messages })
    }

    fn answer(
        &mut self,
        request: wire::Request,
        call_time: Duration,
        reply: oneshot::Sender<wire::Response>,
    ) {
        let connection = self.connection().with_call_time(call_time);
        let caller = Caller::Outside(connection.cloud().next_serial());
        self.tasks.spawn(caller, async move {
            if let Some(mut response) = connection.send(&request).await {
                // Otherwise the server would send the real date, and callers set their clocks by it.
                let date =
                    DateTimePrinter::new().timestamp_to_rfc9110_string(&connection.moment().timestamp());
                if let Some(date) = date.ok().and_then(|date| date.parse().ok()) {
                    response.headers_mut().insert(http::header::DATE, date);
                }
                // The caller may have hung up.
                _ = reply.send(response);
            }
        });
        self.give_turns();
    }
}

#[cfg(unix)]
fn stop_on_signals(sender: &Sender<Message>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signal, sender) = (signal(kind)?, sender.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| sender.send(Message::Stop)) });
    }
    Ok(())
}

#[cfg(windows)]
fn stop_on_signals(sender: &Sender<Message>) -> io::Result<()> {
    let (mut signal, sender) = (tokio::signal::windows::ctrl_c()?, sender.clone());
    tokio::spawn(async move { signal.recv().await.map(|()| sender.send(Message::Stop)) });
    Ok(())
}

async fn call(State(sender): State<Sender<Message>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let request = wire::Request::new(uri.path(), |name| headers.get(name)?.to_str().ok(), &body);
    let (reply, replied) = oneshot::channel();
    // If the run is over the message is dropped, and the caller sees what it sees of a lost reply.
    _ = sender.send(Message::Call(Box::new(request), reply));
    replied
        .await
        .map_or_else(|_| StatusCode::GATEWAY_TIMEOUT.into_response(), |response| response.map(Body::from))
}

async fn result(State(sender): State<Sender<Message>>) -> Response {
    ask(&sender, Message::Result).await.unwrap_or_else(|| StatusCode::SERVICE_UNAVAILABLE.into_response())
}

async fn advance(State(sender): State<Sender<Message>>, Path(seconds): Path<f64>) -> Response {
    let to = Moment((seconds * SECOND as f64).round() as u64);
    let refusal = (StatusCode::CONFLICT, "Only a simulator served with --stepped can be advanced.");
    ask(&sender, |reply| Message::Advance(to, reply)).await.unwrap_or_else(|| refusal.into_response())
}

async fn ask(
    sender: &Sender<Message>,
    message: impl FnOnce(oneshot::Sender<Value>) -> Message,
) -> Option<Response> {
    let (reply, replied) = oneshot::channel();
    _ = sender.send(message(reply));
    Some(([("content-type", "application/json")], replied.await.ok()?.to_string()).into_response())
}
