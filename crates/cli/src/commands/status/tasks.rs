//! The tasks on instances, read as seldom as possible.

use std::collections::BTreeMap;

use changeover_core::time::{passed, seconds};
use changeover_core::{Host, Stage, Task};
use changeover_engine::aws::tasks::TasksOf;
use changeover_engine::{Engine, Result};
use jiff::Timestamp;

/// By container instance.
#[derive(Default)]
pub struct TaskCache(BTreeMap<String, (Timestamp, Vec<Task>)>);

impl TaskCache {
    pub fn on(&self, host: &Host) -> Option<&[Task]> {
        self.0.get(&host.arn).map(|(_, tasks)| tasks.as_slice())
    }

    /// Keeps just `hosts`, and reads again those whose tasks have probably changed.
    pub async fn refresh(&mut self, engine: &Engine, cluster: &str, hosts: &[&Host]) -> Result<()> {
        let now = engine.now();
        self.0.retain(|arn, (read, tasks)| {
            hosts.iter().any(|host| host.arn == *arn && host.counted_tasks as usize == tasks.len())
                && tasks.iter().all(|task| task.stage == Stage::Running)
                && !passed(*read, seconds(60), now)
        });
        let unread: Vec<&&Host> = hosts.iter().filter(|host| !self.0.contains_key(&host.arn)).collect();
        let busy = unread.iter().filter(|host| host.counted_tasks > 0).map(|host| TasksOf::Host(&host.arn));
        let found = engine.aws.running_tasks(cluster, busy).await?;
        for host in unread {
            let tasks = found.iter().filter(|it| it.task.host == host.arn).map(|it| it.task.clone());
            self.0.insert(host.arn.clone(), (now, tasks.collect()));
        }
        Ok(())
    }
}
