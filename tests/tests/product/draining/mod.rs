//! Draining, where a scenario file cannot say enough.

mod by_hand;
mod errors;
mod events;
mod limits;
mod samples;

use changeover_tests::{Options, Outcome, scenario};

/// A group of three that is drained, with further `changeover:` settings.
fn web(settings: &[(&str, &str)]) -> String {
    let tags: String =
        settings.iter().map(|(key, value)| format!(r#", "changeover:{key}" = "{value}""#)).collect();
    format!(
        r#"group = [{{ name = "web", desired = 3, min = 1, cluster = "prod", tags = {{ "changeover:mode" = "drain"{tags} }} }}]"#
    )
}

/// The id that `web/1` has in this scenario.
fn first_instance(text: &str) -> String {
    let simulation = changeover::simulation::start(&scenario(text), Options::default()).unwrap();
    simulation.frame().fleet.instances.into_iter().find(|it| it.name == "web/1").unwrap().id
}

fn check_with(text: &str, options: Options) -> Outcome {
    let outcome = changeover::simulation::run(&scenario(text), options);
    changeover_tests::complaint(&outcome).inspect(|complaint| panic!("{complaint}\n{text}"));
    outcome
}
