//! ECS tasks.

use aws_sdk_ecs::types::{self, DesiredStatus, HealthStatus};
use changeover_core::{Stage, Stop, Task, TaskDetails};

use super::hosts::{no_cluster, only_missing};
use super::{Aws, During, owned, short_name, timestamp};
use crate::{Error, Result, Unless, each};

#[derive(Clone, Copy)]
pub enum TasksOf<'a> {
    Host(&'a str),
    Service(&'a str),
    Cluster,
}

fn stop(it: &types::Task) -> Option<Stop> {
    // Once one container has failed, ECS ends the others with SIGTERM or SIGKILL.
    let blame = |it: &&types::Container| match it.exit_code() {
        _ if it.reason().is_some() => 0,
        Some(137 | 143) => 2,
        Some(0) | None => 3,
        Some(_) => 1,
    };
    let failed = it.containers().iter().min_by_key(blame);
    Some(Stop {
        at: timestamp(it.stopping_at().or(it.stopped_at())?)?,
        code: owned(it.stop_code()),
        reason: owned(it.stopped_reason()),
        exit_code: failed.and_then(|container| container.exit_code()),
        container_reason: failed.and_then(|container| container.reason.clone()),
    })
}

fn task(it: &types::Task) -> TaskDetails {
    let definition = owned(it.task_definition_arn());
    let interfaces = it.containers().iter().flat_map(|container| container.network_interfaces());
    let bindings = it.containers().iter().flat_map(|container| container.network_bindings());
    let addresses = interfaces.flat_map(|it| [&it.private_ipv4_address, &it.ipv6_address]);
    TaskDetails {
        task: Task {
            arn: owned(it.task_arn()),
            host: owned(it.container_instance_arn()),
            family: owned(short_name(&definition).split(':').next()),
            group: owned(it.group()),
            stage: match it.last_status() {
                Some("STOPPED" | "DELETED") => Stage::Stopped,
                Some("DEPROVISIONING") => Stage::Deprovisioning,
                Some("DEACTIVATING" | "STOPPING") => Stage::ShuttingDown,
                Some("RUNNING") => Stage::Running,
                _ => Stage::Starting,
            },
            asked_to_stop: it.desired_status() == Some("STOPPED"),
        },
        definition,
        healthy: match it.health_status() {
            Some(HealthStatus::Healthy) => Some(true),
            Some(HealthStatus::Unhealthy) => Some(false),
            _ => None,
        },
        addresses: addresses.flatten().cloned().collect(),
        host_ports: bindings.filter_map(|binding| binding.host_port()).collect(),
        cpu: it.cpu().and_then(|size| size.parse().ok()),
        memory: it.memory().and_then(|size| size.parse().ok()),
        created: it.created_at().and_then(timestamp),
        started: it.started_at().and_then(timestamp),
        stop: stop(it),
    }
}

impl Aws {
    /// Those whose desired status is STOPPED, or else RUNNING.
    pub(crate) async fn task_arns(
        &self,
        cluster: &str,
        of: TasksOf<'_>,
        stopped: bool,
    ) -> Result<Vec<String>> {
        let desired = if stopped { DesiredStatus::Stopped } else { DesiredStatus::Running };
        let request = self.clients.ecs().list_tasks().cluster(cluster).desired_status(desired);
        let request = match of {
            TasksOf::Host(arn) => request.container_instance(arn),
            TasksOf::Service(name) => request.service_name(name),
            TasksOf::Cluster => request,
        };
        let found = request.into_paginator().items().send().try_collect().await.during("ListTasks");
        // A host that has just been seen must never look empty because of an error.
        let gone = |error: &Error| no_cluster(error) || error.code() == "ServiceNotFoundException";
        Ok(found.unless(|error| matches!(of, TasksOf::Service(_)) && gone(error))?.unwrap_or_default())
    }

    /// Leaves out those that ECS reports as missing.
    pub(crate) async fn describe_tasks(&self, cluster: &str, arns: &[String]) -> Result<Vec<TaskDetails>> {
        let pages = each(arns.chunks(100).map(async |batch| {
            let request =
                self.clients.ecs().describe_tasks().cluster(cluster).set_tasks(Some(batch.to_vec()));
            let Some(reply) = request.send().await.during("DescribeTasks").unless(no_cluster)? else {
                return Ok(Vec::new());
            };
            only_missing("DescribeTasks", reply.failures())?;
            Ok(reply.tasks().iter().map(task).collect())
        }));
        Ok(pages.await?.into_iter().flatten().collect())
    }

    /// The tasks that ECS means to keep running.
    pub async fn running_tasks(
        &self,
        cluster: &str,
        of: impl IntoIterator<Item = TasksOf<'_>>,
    ) -> Result<Vec<TaskDetails>> {
        let arns = each(of.into_iter().map(|of| self.task_arns(cluster, of, false))).await?;
        self.describe_tasks(cluster, &arns.concat()).await
    }

    pub(crate) async fn stop_task(&self, cluster: &str, arn: &str, reason: &str) -> Result<()> {
        let reply = self.clients.ecs().stop_task().cluster(cluster).task(arn).reason(reason).send().await;
        reply.during("StopTask").unless(|error| error.says("task was not found")).map(drop)
    }

    pub(crate) async fn is_protected(&self, cluster: &str, task: &str) -> Result<bool> {
        let reply = self.clients.ecs().get_task_protection().cluster(cluster).tasks(task).send().await;
        Ok(reply.during("GetTaskProtection")?.protected_tasks().iter().any(|task| task.protection_enabled()))
    }
}
