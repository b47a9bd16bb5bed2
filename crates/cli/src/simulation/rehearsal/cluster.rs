//! Reading an ECS cluster's whole layout, with the timings that a rollout has no need of.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::cluster::{HostStatus, Needs};
use changeover_core::fleet::InstanceId;
use changeover_core::time::seconds;
use changeover_engine::aws::services::{Definition, DescribedService, Services};
use changeover_engine::aws::{short_name, timestamp};
use changeover_engine::{During, Engine, Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};

use super::survey::deregistration;

pub(super) struct Cluster {
    pub name: String,
    pub hosts: BTreeMap<InstanceId, Host>,
    /// Those with a task on some host, which leaves out what runs on Fargate.
    pub services: BTreeMap<String, Service>,
    /// By ARN: those of the services and of the standalone tasks.
    pub definitions: BTreeMap<String, Kind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Resources {
    pub cpu: u32,
    pub memory: u32,
    pub gpus: u32,
}

pub(super) struct Host {
    pub instance_type: String,
    pub active: bool,
    pub trunked: bool,
    pub registered: Resources,
    pub tasks: Vec<Task>,
}

pub(super) struct Task {
    pub service: Option<String>,
    pub group: String,
    pub definition: String,
    /// Its own sizes, which a run's overrides may have changed.
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    pub created: Option<Timestamp>,
    pub started: Option<Timestamp>,
}

pub(super) struct Service {
    pub described: DescribedService,
    pub definition: String,
    pub binpacks: bool,
    pub deregistration: Result<SignedDuration>,
}

/// A task definition, less everything that could be a secret.
pub(super) struct Kind {
    pub family: String,
    pub needs: Needs,
    pub member_of: Vec<String>,
    pub stop_timeout: Option<SignedDuration>,
}

async fn each<T>(calls: impl IntoIterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(calls).map(Box::pin).buffered(4).try_collect().await
}

/// An item that has gone since it was listed is no loss. Any other failure would hide load.
fn only_missing<'a>(operation: &str, reasons: impl IntoIterator<Item = Option<&'a str>>) -> Result<()> {
    match reasons.into_iter().flatten().find(|reason| *reason != "MISSING") {
        Some(reason) => Err(Error::Refused(format!("{operation} left something out: {reason}"))),
        None => Ok(()),
    }
}

impl Cluster {
    pub async fn read(engine: &Engine, name: String) -> Result<Cluster> {
        let (found, mut tasks) = futures_util::try_join!(engine.hosts(&name), tasks_by_host(engine, &name))?;
        let arns: Vec<String> = found.values().map(|host| host.arn.clone()).collect();
        let registered = registered(engine, &name, &arns).await?;
        let hosts = found.into_iter().filter_map(|(id, host)| {
            let host = Host {
                instance_type: host.instance_type.unwrap_or_default(),
                active: host.status == HostStatus::Active && host.connected,
                trunked: host.trunked,
                registered: *registered.get(&host.arn)?,
                tasks: tasks.remove(&host.arn).unwrap_or_default(),
            };
            Some((id, host))
        });
        let hosts: BTreeMap<_, _> = hosts.collect();
        let tasks = || hosts.values().flat_map(|host| &host.tasks);
        let services = services(engine, &name, tasks()).await?;
        let standalone = tasks().filter(|task| task.service.is_none()).map(|task| &task.definition);
        let arns: BTreeSet<&String> = standalone.chain(services.values().map(|it| &it.definition)).collect();
        let kinds =
            each(arns.into_iter().map(async |arn| Ok((arn.clone(), kind(engine, arn).await?)))).await?;
        Ok(Cluster { name, hosts, services, definitions: kinds.into_iter().collect() })
    }
}

async fn registered(engine: &Engine, cluster: &str, arns: &[String]) -> Result<BTreeMap<String, Resources>> {
    let mut found = BTreeMap::new();
    for batch in arns.chunks(100) {
        let request = engine.clients.ecs().describe_container_instances().cluster(cluster);
        let reply = request.set_container_instances(Some(batch.to_vec())).send().await;
        let reply = reply.during("DescribeContainerInstances")?;
        only_missing("DescribeContainerInstances", reply.failures().iter().map(|it| it.reason()))?;
        for host in reply.container_instances() {
            let resource = |name: &str| host.registered_resources().iter().find(|it| it.name() == Some(name));
            let amount = |name: &str| resource(name).map_or(0, |it| it.integer_value().unsigned_abs());
            let gpus = resource("GPU").map_or(0, |it| it.string_set_value().len() as u32);
            let resources = Resources { cpu: amount("CPU"), memory: amount("MEMORY"), gpus };
            found.extend(host.container_instance_arn.clone().map(|arn| (arn, resources)));
        }
    }
    Ok(found)
}

async fn tasks_by_host(engine: &Engine, cluster: &str) -> Result<BTreeMap<String, Vec<Task>>> {
    let pages = engine.clients.ecs().list_tasks().cluster(cluster).into_paginator().items().send();
    let arns = pages.try_collect().await.during("ListTasks")?;
    let batches = each(arns.chunks(100).map(async |batch| {
        let request = engine.clients.ecs().describe_tasks().cluster(cluster).set_tasks(Some(batch.to_vec()));
        let reply = request.send().await.during("DescribeTasks")?;
        only_missing("DescribeTasks", reply.failures().iter().map(|it| it.reason()))?;
        let placed = reply.tasks().iter().filter_map(|task| {
            let read = Task {
                service: task.group().and_then(|group| group.strip_prefix("service:")).map(str::to_owned),
                group: task.group().unwrap_or_default().to_owned(),
                definition: task.task_definition_arn.clone()?,
                cpu: task.cpu().and_then(|size| size.parse().ok()),
                memory: task.memory().and_then(|size| size.parse().ok()),
                created: task.created_at().and_then(timestamp),
                started: task.started_at().and_then(timestamp),
            };
            Some((task.container_instance_arn.clone()?, read))
        });
        Ok(placed.collect::<Vec<_>>())
    }));
    let mut by_host: BTreeMap<String, Vec<Task>> = BTreeMap::new();
    for (host, task) in batches.await?.into_iter().flatten() {
        by_host.entry(host).or_default().push(task);
    }
    Ok(by_host)
}

async fn services(
    engine: &Engine,
    cluster: &str,
    tasks: impl Iterator<Item = &Task>,
) -> Result<BTreeMap<String, Service>> {
    let running: BTreeMap<&str, &String> =
        tasks.filter_map(|task| Some((task.service.as_deref()?, &task.definition))).collect();
    let mut described = Services::new();
    engine.add_services(cluster, &mut described, running.keys().copied()).await?;
    let binpacking = binpacking(engine, cluster, &described.keys().cloned().collect::<Vec<_>>()).await?;
    let read = described.into_iter().filter_map(|(name, described)| {
        let definition = described.definition.as_ref().or(running.get(name.as_str()).copied())?.clone();
        let binpacks = binpacking.contains(&name);
        Some(async move {
            let deregistration =
                deregistration(engine, &described.target_groups, &described.classic_balancers).await;
            Ok((name, Service { described, definition, binpacks, deregistration }))
        })
    });
    Ok(each(read).await?.into_iter().collect())
}

async fn binpacking(engine: &Engine, cluster: &str, names: &[String]) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for batch in names.chunks(10) {
        let request =
            engine.clients.ecs().describe_services().cluster(cluster).set_services(Some(batch.to_vec()));
        let services = request.send().await.during("DescribeServices")?.services.unwrap_or_default();
        let binpacks = services.into_iter().filter(|service| {
            service
                .placement_strategy()
                .iter()
                .filter_map(|it| it.r#type())
                .any(|it| it.as_str() == "binpack")
        });
        found.extend(binpacks.filter_map(|service| service.service_name));
    }
    Ok(found)
}

async fn kind(engine: &Engine, arn: &str) -> Result<Kind> {
    let Definition { needs, member_of, .. } = engine.definition(arn).await?;
    let reply = engine.clients.ecs().describe_task_definition().task_definition(arn).send().await;
    let reply = reply.during("DescribeTaskDefinition")?;
    let containers = reply.task_definition().into_iter().flat_map(|it| it.container_definitions());
    let stop_timeout = containers.filter_map(|it| it.stop_timeout()).max().map(|it| seconds(it.into()));
    let family = short_name(arn).split(':').next().unwrap_or_default().to_owned();
    Ok(Kind { family, needs, member_of, stop_timeout })
}
