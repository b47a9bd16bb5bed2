//! The deployed stack as a whole: waiting for rollouts, operating it, upgrading and removing it.

mod custom_resource;
mod following;
mod operating;
mod removal;
mod requests;
mod samples;
mod upgrading;

use std::path::Path;
use std::sync::Arc;

use changeover::simulation::handlers::Handlers;
use changeover::simulation::stack;
use changeover_sim::time::SECOND;
use changeover_sim::{Simulation, Stack};
use changeover_tests::{Injection, Options, Outcome, complaint, files, scenario};
use serde_json::Value;

const UPDATE: &str = r#"{ at = "1m", do = "update-launch", group = "web" }"#;
const BAD_UPDATE: &str = r#"{ at = "1m", do = "update-launch", group = "web", flaw = "no-agent" }"#;

/// A small ECS group. `group` holds more keys for it, and `tags` its settings, such as `mode=roll`.
fn fleet(group: &str, tags: &str, events: &[&str]) -> String {
    let pairs = tags.split_whitespace().map(|tag| tag.split_once('=').unwrap());
    let tags: Vec<String> = pairs.map(|(key, value)| format!(r#""changeover:{key}" = "{value}""#)).collect();
    format!(
        r#"
        until = "70m"
        event = [{}]
        service = [{{ name = "api", cluster = "prod", count = 3 }}]

        [[group]]
        name = "web"
        desired = 3
        cluster = "prod"
        tags = {{ {} }}
        {group}
        "#,
        events.join(", "),
        tags.join(", ")
    )
}

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// `machines` take the place of the state machines of the same file name.
fn load(template: &str, machines: &[(&str, &str)]) -> Arc<Stack> {
    let paths = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../statemachine"), "json");
    let texts: Vec<String> = paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let shipped =
        paths.iter().zip(&texts).map(|(path, text)| (path.file_name().unwrap().to_str().unwrap(), &**text));
    Arc::new(
        Stack::load(
            template,
            &machines.iter().copied().chain(shipped).collect::<Vec<_>>(),
            &Default::default(),
        )
        .unwrap(),
    )
}

struct Run {
    outcome: Outcome,
    /// Each answer to CloudFormation, with the second at which it was sent.
    answers: Vec<(u64, Value)>,
}

impl Run {
    fn of(text: &str, injections: Vec<Injection>) -> Run {
        Run::on(stack(), text, Options { injections, ..Options::default() })
    }

    fn on(stack: Arc<Stack>, text: &str, options: Options) -> Run {
        let mut simulation = Simulation::new(&scenario(text), stack.clone(), options).unwrap();
        let handlers = Handlers::new(&stack, &simulation.connection()).unwrap();
        let answers = handlers.answers.clone();
        simulation.deploy(handlers);
        let outcome = simulation.run();
        complaint(&outcome).inspect(|complaint| panic!("{complaint}"));
        let sent = answers.sent().into_iter();
        Run {
            outcome,
            answers: sent.map(|(at, body)| (at.0 / SECOND, serde_json::from_str(&body).unwrap())).collect(),
        }
    }

    /// Checks that there was just this answer, and returns its second.
    #[track_caller]
    fn answered(&self, status: &str, reason: &str) -> u64 {
        let [(second, answer)] = &self.answers[..] else { panic!("the answers are {:?}", self.answers) };
        assert_eq!(answer["Status"], status, "{answer}");
        assert!(answer["Reason"].as_str().unwrap().contains(reason), "{answer}");
        *second
    }

    fn web(&self, key: &str) -> &Value {
        &self.outcome.result["groups"]["web"][key]
    }
}
