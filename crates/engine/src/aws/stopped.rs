//! The tasks that ECS has stopped lately.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ecs::types::DesiredStatus;
use changeover_core::{Stage, TaskDetails};

use super::hosts::no_cluster;
use super::tasks::TasksOf;
use super::{Aws, During};
use crate::{Result, Unless, each};

/// Past this many, standalone tasks are taken to be swamping the cluster's listing.
const MOST_LISTED: usize = 10_000;

impl Aws {
    /// The services' tasks that have stopped or are stopping, and how many tasks were listed to find them.
    pub(crate) async fn stopped_tasks(
        &self,
        cluster: &str,
        services: &BTreeSet<String>,
    ) -> Result<(Vec<TaskDetails>, usize)> {
        let mut arns = self.some_stopped_arns(cluster).await.unless(no_cluster)?.unwrap_or_default();
        let mut listed = arns.len();
        if listed > MOST_LISTED {
            arns = each(services.iter().map(|name| self.task_arns(cluster, TasksOf::Service(name), true)))
                .await?
                .concat();
            listed += arns.len() + 100 * services.len();
        }
        let mut known = self.stopped.lock().ok().and_then(|mut all| all.remove(cluster)).unwrap_or_default();
        let (mut tasks, mut unknown) = (Vec::new(), Vec::new());
        for arn in arns {
            match known.remove(&arn) {
                Some(task) => tasks.push(task),
                None => unknown.push(arn),
            }
        }
        tasks.extend(self.describe_tasks(cluster, &unknown).await?);
        if let Ok(mut all) = self.stopped.lock() {
            let over = tasks.iter().filter(|it| it.task.stage == Stage::Stopped);
            all.insert(
                cluster.to_owned(),
                BTreeMap::from_iter(over.map(|it| (it.task.arn.clone(), it.clone()))),
            );
        }
        tasks.retain(|it| it.task.service().is_some() && !it.task.host.is_empty());
        Ok((tasks, listed))
    }

    async fn some_stopped_arns(&self, cluster: &str) -> Result<Vec<String>> {
        let request = self.clients.ecs().list_tasks().cluster(cluster).desired_status(DesiredStatus::Stopped);
        let (mut pages, mut arns) = (request.into_paginator().send(), Vec::new());
        while arns.len() <= MOST_LISTED
            && let Some(page) = pages.try_next().await.during("ListTasks")?
        {
            arns.extend(page.task_arns.unwrap_or_default());
        }
        Ok(arns)
    }
}
