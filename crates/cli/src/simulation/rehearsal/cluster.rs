//! Reading an ECS cluster's whole layout, with the timings that a rollout has no need of.

use std::collections::{BTreeMap, BTreeSet};

use changeover_core::{HostStatus, InstanceId, Resources, TaskDefinition, TaskDetails};
use changeover_engine::aws::Aws;
use changeover_engine::aws::tasks::TasksOf;
use changeover_engine::{Result, each};
use jiff::SignedDuration;

pub(super) struct Cluster {
    pub name: String,
    pub hosts: BTreeMap<InstanceId, Host>,
    /// Those with a task on some host, which leaves out what runs on Fargate.
    pub services: BTreeMap<String, Service>,
    /// By ARN: those of the services and of the standalone tasks.
    pub definitions: BTreeMap<String, TaskDefinition>,
}

pub(super) struct Host {
    pub instance_type: String,
    pub active: bool,
    pub trunked: bool,
    pub registered: Resources,
    pub tasks: Vec<TaskDetails>,
}

pub(super) struct Service {
    pub described: changeover_core::Service,
    pub definition: String,
    pub deregistration: Result<SignedDuration>,
}

impl Cluster {
    pub async fn read(aws: &Aws, name: String) -> Result<Cluster> {
        let (found, all) =
            futures_util::try_join!(aws.hosts(&name), aws.running_tasks(&name, [TasksOf::Cluster]))?;
        let mut by_host: BTreeMap<String, Vec<TaskDetails>> = BTreeMap::new();
        all.into_iter().for_each(|it| by_host.entry(it.task.host.clone()).or_default().push(it));
        let mut host = |it: changeover_core::Host| Host {
            instance_type: it.instance_type.unwrap_or_default(),
            active: it.status == HostStatus::Active && it.connected,
            trunked: it.trunked,
            registered: it.registered,
            tasks: by_host.remove(&it.arn).unwrap_or_default(),
        };
        let hosts: BTreeMap<_, _> = found.into_iter().map(|(id, it)| (id, host(it))).collect();
        let tasks = || hosts.values().flat_map(|host| &host.tasks);
        let services = services(aws, &name, tasks()).await?;
        let standalone = tasks().filter(|it| it.task.service().is_none()).map(|it| &it.definition);
        let arns: BTreeSet<&String> = standalone.chain(services.values().map(|it| &it.definition)).collect();
        let definitions =
            each(arns.into_iter().map(async |arn| Ok((arn.clone(), aws.task_definition(arn).await?))));
        let definitions = definitions.await?.into_iter().collect();
        Ok(Cluster { name, hosts, services, definitions })
    }
}

async fn services(
    aws: &Aws,
    cluster: &str,
    tasks: impl Iterator<Item = &TaskDetails>,
) -> Result<BTreeMap<String, Service>> {
    let running: BTreeMap<&str, &String> =
        tasks.filter_map(|it| Some((it.task.service()?, &it.definition))).collect();
    let mut described = BTreeMap::new();
    aws.add_services(cluster, &mut described, running.keys().copied()).await?;
    let read = described.into_iter().filter_map(|(name, described)| {
        let definition = described.definition.as_ref().or(running.get(name.as_str()).copied())?.clone();
        Some(async move {
            let deregistration = aws.deregistration_delay(&described.balancers).await;
            Ok((name, Service { described, definition, deregistration }))
        })
    });
    Ok(each(read).await?.into_iter().collect())
}
