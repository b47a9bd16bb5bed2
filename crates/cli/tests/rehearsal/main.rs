//! `rehearse` and `--report`, run as processes against `changeover simulate --serve`.

mod accuracy;
mod layout;
mod outcomes;
mod report;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Four instances with eight tasks. More keys of the service may follow.
const CLUSTER: &str = r#"
[[group]]
name = "web"
desired = 4
cluster = "prod"
tags = { "changeover:mode" = "roll" }

[[service]]
name = "api"
cluster = "prod"
count = 8
"#;

fn changeover(endpoint: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_changeover"));
    command.env_clear().envs([
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", endpoint),
    ]);
    command
}

fn json(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no JSON in {output:?}"))
}

fn complaint(output: &Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Returns the run's output, and the folder that it ran in.
fn simulate(scenario: &str, arguments: &[&str]) -> (Output, TempDir) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("fleet.toml"), scenario).unwrap();
    let mut command = changeover("http://127.0.0.1:9");
    (command.current_dir(&folder).args(["simulate", "fleet.toml"]).args(arguments).output().unwrap(), folder)
}

struct Served {
    server: Child,
    url: String,
    folder: TempDir,
}

impl Served {
    fn new(scenario: &str) -> Served {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("served.toml"), scenario).unwrap();
        let mut command = changeover("http://127.0.0.1:9");
        command.current_dir(&folder).args(["simulate", "served.toml", "--serve", "--json", "--speed", "200"]);
        let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http://127.0.0.1:"), "the scenario is not served:\n{scenario}");
        Served { server, url: url.trim().to_owned(), folder }
    }

    fn run(&self, arguments: &[&str]) -> Output {
        changeover(&self.url).current_dir(&self.folder).args(arguments).output().unwrap()
    }

    /// Every rehearsal in these tests is also checked for writing calls.
    fn rehearse(&self, flags: &[&str]) -> Output {
        let output = self.run(&[&["rehearse", "web"], flags].concat());
        assert_eq!(self.result()["outside_writes"], serde_json::json!([]));
        output
    }

    fn verdict(&self, flags: &[&str]) -> Value {
        json(&self.rehearse(&[&["--json"], flags].concat()))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn result(&self) -> Value {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let reply = client.get(format!("{}/result", self.url)).send().await.unwrap();
            serde_json::from_str(&reply.text().await.unwrap()).unwrap()
        })
    }

    fn wait_until(&self, holds: impl Fn(&Value) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(300);
        while !holds(&self.result()) {
            assert!(Instant::now() < deadline, "still {:#}", self.result());
            std::thread::sleep(Duration::from_millis(300));
        }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

fn assumes(verdict: &Value, words: &str) -> bool {
    verdict["assumptions"].as_array().unwrap().iter().any(|text| text.as_str().unwrap().contains(words))
}
