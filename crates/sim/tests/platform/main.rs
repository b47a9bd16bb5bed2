//! The platform, driven by a small stack whose one function each test writes for itself.

mod faults;
mod functions;
mod table;
mod workflows;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use changeover_sim::time::Moment;
use changeover_sim::wire::Request;
use changeover_sim::{Code, Connection, Failure, Injection, Options, Outcome, Scenario, Simulation, Stack};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

type Reply = Result<Value, Failure>;

/// The function's view of the cloud, with a notebook that outlives the run.
#[derive(Clone)]
struct Aws {
    connection: Connection,
    notes: Rc<RefCell<Vec<Value>>>,
}

impl Aws {
    async fn call(&self, action: &str, input: Value) -> Reply {
        let (service, operation) = action.split_once(':').unwrap();
        let request = Request {
            path: format!("/2015-03-31/functions/{operation}/invocations"),
            authorization: format!("Credential=key/20260105/us-east-1/{service}/aws4_request"),
            target: format!("Service.{operation}"),
            body: input.to_string().into_bytes(),
            ..Request::default()
        };
        let response = self.connection.send(&request).await.ok_or(Failure::new("Lost", ""))?;
        let body: Value = serde_json::from_slice(response.body()).unwrap();
        match body["__type"].as_str() {
            Some(code) => Err(Failure::new(code, body["message"].as_str().unwrap())),
            None => Ok(body),
        }
    }

    async fn ping(&self) -> Reply {
        let entry = json!({ "Source": "test", "DetailType": "Ping", "Detail": "{}" });
        self.call("events:PutEvents", json!({ "Entries": [entry] })).await
    }

    fn note(&self, note: impl Into<Value>) {
        self.notes.borrow_mut().push(note.into());
    }

    fn note_time(&self) {
        self.note(self.connection.moment().0);
    }
}

struct Worker<F>(Aws, F);

impl<F: AsyncFn(Aws, Value) -> Reply + Clone + 'static> Code for Worker<F> {
    fn invoke(&self, _: usize, event: Value) -> LocalBoxFuture<'static, Reply> {
        let (aws, handler) = (self.0.clone(), self.1.clone());
        async move { handler(aws, event).await }.boxed_local()
    }

    fn run(&self, line: &str) -> LocalBoxFuture<'static, Result<String, String>> {
        let reply = self.invoke(0, json!({ "line": line }));
        reply.map(|reply| reply.map(|value| value.to_string()).map_err(|failure| failure.name)).boxed_local()
    }
}

fn stack() -> Stack {
    Stack::load(
        include_str!("template.yaml"),
        &[("machine.asl.json", include_str!("machine.asl.json"))],
        &[("Email".into(), "ops@example.com".into())].into(),
    )
    .unwrap()
}

fn run_with(
    scenario: &str,
    options: Options,
    handler: impl AsyncFn(Aws, Value) -> Reply + Clone + 'static,
) -> (Outcome, Vec<Value>) {
    let mut simulation =
        Simulation::new(&Scenario::parse(scenario).unwrap(), Arc::new(stack()), options).unwrap();
    let aws = Aws { connection: simulation.connection(), notes: Rc::default() };
    simulation.deploy(Worker(aws.clone(), handler));
    (simulation.run(), aws.notes.take())
}

fn injecting() -> Options {
    let injection = Injection { at: Moment(1000), function: "worker".to_owned(), event: json!("go") };
    Options { injections: vec![injection], ..Options::default() }
}

/// Invokes the handler with "go" at one second, and keeps the schedule from it.
fn run(
    scenario: &str,
    handler: impl AsyncFn(Aws, Value) -> Reply + Clone + 'static,
) -> (Outcome, Vec<Value>) {
    run_with(scenario, injecting(), async move |aws, event: Value| match event["source"] == "aws.events" {
        true => Ok(Value::Null),
        false => handler(aws, event).await,
    })
}

fn reply(outcome: &Outcome) -> Reply {
    outcome.replies[0].clone().unwrap().outcome
}

fn code(reply: Reply) -> String {
    reply.map_or_else(|failure| failure.name, |_| "ok".to_owned())
}
