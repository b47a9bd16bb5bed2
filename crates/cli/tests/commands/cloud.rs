//! A served simulation, and commands that can reach nothing else.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

pub const CHANGEOVER: &str = env!("CARGO_BIN_EXE_changeover");

pub struct Cloud {
    server: Child,
    url: String,
    pub home: TempDir,
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Cloud {
    pub fn serve(scenario: &str, speed: u32) -> Cloud {
        let home = TempDir::new().unwrap();
        let file = home.path().join("scenario.toml");
        fs::write(&file, scenario).unwrap();
        let mut command = Command::new(CHANGEOVER);
        command.arg("simulate").arg(file).args(["--serve", "--json", "--speed", &speed.to_string()]);
        let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next();
        Cloud { server, url: url.expect("the server did not start").unwrap(), home }
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().stdin(Stdio::null()).env("HOME", self.home.path()).envs([
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &self.url),
        ]);
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(CHANGEOVER);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    /// Repeats a reading command until its JSON passes `test`.
    #[track_caller]
    pub fn until(&self, line: &str, test: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let seen = self.json(line);
            if test(&seen) {
                return seen;
            }
            assert!(began.elapsed() < Duration::from_secs(180), "{line} stayed at {seen:#}");
            thread::sleep(Duration::from_millis(300));
        }
    }

    #[track_caller]
    pub fn until_phase(&self, group: &str, phase: &str) -> Value {
        self.until(&format!("status {group}"), |status| status["phase"] == phase)
    }

    /// What the simulator has measured so far.
    pub fn result(&self) -> Value {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let fetch = async { client.get(format!("{}/result", self.url)).send().await?.text().await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        serde_json::from_str(&runtime.block_on(fetch).unwrap()).unwrap()
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Checks the exit status, and that each of `texts` was printed.
    #[track_caller]
    pub fn gives(&self, status: i32, texts: &[&str]) -> &Ran {
        let printed = format!("{}{}", self.out, self.err);
        assert_eq!(self.status, status, "{printed}");
        for text in texts {
            assert!(printed.contains(text), "{text:?} is not in:\n{printed}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON:\n{}{}", self.out, self.err))
    }
}

/// The text at `key` in each item of a list.
pub fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap_or_default()).collect()
}
