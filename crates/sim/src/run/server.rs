//! Offers the simulated cloud on a loopback port, on a clock that keeps pace with the real one.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{HeaderMap, StatusCode, Uri};
use jiff::fmt::rfc2822::DateTimePrinter;
use tokio::sync::oneshot;

use super::{Pace, Simulation};
use crate::platform::Caller;
use crate::{time, wire};

enum Message {
    Call(Box<wire::Request>, oneshot::Sender<wire::Response>),
    Result(oneshot::Sender<String>),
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
        let routes = Router::new().route("/result", get(result)).fallback(call).with_state(sender);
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

    /// Runs until a signal comes or the scenario's `until` passes. `observe` gets a look after each step.
    pub fn run(
        self,
        simulation: &mut Simulation,
        speed: f64,
        mut observe: impl FnMut(&mut Simulation),
    ) -> io::Result<()> {
        // Functions that run elsewhere compare the fleet's launch times with their own clock.
        if simulation.code.is_none() {
            time::start_now();
        }
        simulation.begin();
        let pace = Pace::new(speed);
        while simulation.now() < simulation.until {
            let message = self.inbox.recv_timeout(pace.until(simulation.next_due())).ok();
            // One step at a time, so that callers and signals are heard even if the pace is too fast to keep.
            simulation.step(pace.now());
            match message {
                Some(Message::Call(request, reply)) => simulation.answer(*request, reply),
                Some(Message::Result(reply)) => _ = reply.send(simulation.result().to_string()),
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
    fn answer(&mut self, request: wire::Request, reply: oneshot::Sender<wire::Response>) {
        let connection = self.connection();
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

async fn result(State(sender): State<Sender<Message>>) -> Result<impl IntoResponse, StatusCode> {
    let (reply, replied) = oneshot::channel();
    _ = sender.send(Message::Result(reply));
    let json = replied.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    Ok(([("content-type", "application/json")], json))
}
