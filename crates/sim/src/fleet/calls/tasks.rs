//! ECS's calls on tasks.

use serde_json::json;

use super::containers::batch;
use super::{MISSING, Paging, Reply, epoch_seconds, last_part, listing, one_to};
use crate::api::{ApiError, Input};
use crate::fleet::task::{Reason, Task};
use crate::fleet::{ClusterId, Fleet, TaskId, without_nulls};
use crate::time::Moment;

impl Fleet {
    fn task_in(&self, cluster: ClusterId, name: &str) -> Option<TaskId> {
        let id = self.tasks_by_id.get(last_part(name)).copied();
        id.filter(|id| self.hosts[self.tasks[*id].host].cluster == cluster)
    }

    /// A task that is being stopped is listed only under STOPPED, among those that have stopped.
    pub(super) fn list_tasks(&self, input: &Input, seen: Moment) -> Reply {
        let cluster = self.cluster_of(input)?;
        let candidates = match input.str("containerInstance") {
            None => &self.clusters[cluster].tasks,
            Some(name) => {
                let host = self.host_in(cluster, name);
                &self.hosts
                    [host.ok_or_else(|| input.invalid("The referenced container instance was not found."))?]
                .tasks
            }
        };
        let not_found = || ApiError::new("ServiceNotFoundException", "Service not found.");
        let service = input
            .str("serviceName")
            .map(|name| self.service_in(cluster, name).ok_or_else(not_found))
            .transpose()?;
        let family = input.str("family");
        let wanted = match input.str("desiredStatus").unwrap_or("RUNNING") {
            "RUNNING" => Some(true),
            "STOPPED" => Some(false),
            "PENDING" => None,
            other => return Err(input.invalid(format!("Invalid desiredStatus: {other}"))),
        };
        let is_listed = |task: &Task| {
            (service.is_none() || task.service == service)
                && family.is_none_or(|family| family == self.definitions[task.definition].family)
                && task.state.at(seen).is_some_and(|state| Some(state.is_wanted()) == wanted)
        };
        let paging = Paging::ecs(100);
        let tasks = candidates.range(TaskId(paging.start(input)?)..).map(|id| (id.0, &self.tasks[*id]));
        let (page, token) = paging.page(input, tasks.filter(|(_, task)| is_listed(task)))?;
        Ok(listing("taskArns", page.into_iter().map(|task| json!(task.arn)), "nextToken", token))
    }

    pub(super) fn describe_tasks(&self, input: &Input, seen: Moment) -> Reply {
        let cluster = self.cluster_of(input)?;
        let is_lost = self.loses_items("DescribeTasks");
        let items = one_to(input, "tasks", 100)?.into_iter().map(|name| {
            let task = self.task_in(cluster, name).filter(|_| !is_lost).map(|id| &self.tasks[id]);
            let described =
                task.and_then(|task| Some(self.describe_task(task, task.state.at(seen)?, epoch_seconds)));
            (self.item_arn("task", cluster, name), described.ok_or(MISSING))
        });
        Ok(batch("tasks", items))
    }

    pub(super) fn request_stop(&mut self, input: &Input) -> Reply {
        let id = self.task_in(self.cluster_of(input)?, input.required_str("task")?);
        let id = id.ok_or_else(|| input.invalid("The referenced task was not found."))?;
        let reason = input.str("reason").unwrap_or("Task stopped by user");
        if reason.chars().count() > 255 {
            return Err(input.invalid("reason can have at most 255 characters."));
        }
        input.finish()?;
        if self.tasks[id].state.now().is_wanted() {
            self.tally
                .stops
                .push((self.definitions[self.tasks[id].definition].family.clone(), reason.to_owned()));
        }
        self.stop_task(id, Reason::Requested(reason.to_owned()));
        let task = &self.tasks[id];
        Ok(json!({ "task": self.describe_task(task, task.state.now(), epoch_seconds) }))
    }

    pub(super) fn get_task_protection(&self, input: &Input) -> Reply {
        let cluster = self.cluster_of(input)?;
        let items = one_to(input, "tasks", 100)?.into_iter().map(|name| {
            let protection = match self.task_in(cluster, name).map(|id| &self.tasks[id]) {
                None => Err(MISSING),
                Some(task) if task.service.is_none() => Err("TASK_NOT_VALID"),
                Some(task) => {
                    let until = Some(task.protected_until).filter(|until| *until > self.now);
                    Ok(without_nulls(json!({
                        "taskArn": task.arn,
                        "protectionEnabled": until.is_some(),
                        "expirationDate": until.map(|until| epoch_seconds(until.timestamp())),
                    })))
                }
            };
            (self.item_arn("task", cluster, name), protection)
        });
        Ok(batch("protectedTasks", items))
    }
}
