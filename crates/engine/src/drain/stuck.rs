//! Saying why a drain is taking so long, and what to do about it.

use changeover_core::cluster::{Cluster, Task};
use changeover_core::drain::{Document, Drain, Hold};
use changeover_core::fit::Floor;
use changeover_core::policy::{Policy, show_duration};
use changeover_core::rollout::quoted;
use changeover_core::time::{passed, show};

use super::pass::Pass;
use crate::aws::services::Services;
use crate::{Engine, Error, Result};

impl Pass<'_> {
    pub async fn alert_if_stuck(&mut self) -> Result<()> {
        let (engine, drain) = (self.engine, &self.drain);
        let (group, instance, now) = (&drain.group, &drain.instance, engine.now());
        let occasion = format!("drain {instance} {}", drain.began.as_second());
        if let (Some(Document::Undeliverable(why)), true) = (&drain.document, drain.is_released()) {
            let text = format!(
                "{group}: {instance} was released without its drain document, because Systems Manager did not reach \
                 it for 10 minutes ({why}). Check the SSM agent and the instance profile of the group's instances."
            );
            return engine.alert(group, &format!("{occasion} document"), text).await;
        }
        let failed = matches!(drain.hold, Some(Hold::DocumentFailed { .. })) && drain.hook.is_some();
        let long = drain.held.is_some_and(|since| passed(since, self.policy.alert_after, now));
        let due = !drain.alerted && (failed || long);
        let Some(hold) = drain.hold.as_ref().filter(|_| due) else { return Ok(()) };
        let text = format!(
            "{group}: {instance} has been draining for {}, {hold}. {}",
            show_duration(now.duration_since(drain.began)),
            Box::pin(engine.explain_hold(drain, &self.policy)).await
        );
        match engine.alert(group, &occasion, text).await {
            // Another function is sending it. If that one dies, the next sweep does.
            Err(Error::Conflict(_)) => return Ok(()),
            result => result?,
        }
        self.drain.alerted = true;
        self.save().await
    }
}

/// `changeover release` would meet the same error, so the way out goes round it.
fn blind_remedy(drain: &Drain) -> String {
    let advice = "changeover keeps trying, and releases nothing that it cannot see.";
    let Some(hook) = &drain.hook else { return advice.into() };
    format!(
        "{advice} To let the instance go, whatever runs on it:\naws autoscaling complete-lifecycle-action \
         --auto-scaling-group-name {} --lifecycle-hook-name {} --instance-id {} --lifecycle-action-result CONTINUE",
        quoted(&drain.group),
        hook.name,
        drain.instance
    )
}

impl Engine {
    /// The cause of a drain's hold, the remedy, and how long the hold can last. It only reads.
    pub async fn explain_hold(&self, drain: &Drain, policy: &Policy) -> String {
        let cause = match &drain.hold {
            None => return "Nothing is left to wait for.".into(),
            Some(Hold::Task { task, .. }) => match self.explain_task(drain, task).await {
                Ok(cause) => format!("The task is {}. {cause}", task.arn),
                Err(error) => format!("The cause could not be looked up ({error})."),
            },
            Some(Hold::AgentGone { .. }) => {
                "With its agent dead, ECS cannot tell whether the task still runs. Restart the agent, or make \
                 room for ECS to replace a service's task."
                    .into()
            }
            Some(Hold::Document { .. } | Hold::DocumentFailed { .. }) => {
                return format!(
                    "See the command in Systems Manager. To go on without it: changeover release {}",
                    drain.instance
                );
            }
            Some(Hold::CannotSee { .. }) => return blind_remedy(drain),
            Some(Hold::StillOpen | Hold::Confirming | Hold::Unlisted) => {
                "See the container instance in ECS.".into()
            }
        };
        let deadline = drain.deadline(policy).map(|at| format!(" Its tasks are stopped at {}.", show(at)));
        format!(
            "{cause}{} To stop them now: changeover release {}",
            deadline.unwrap_or_default(),
            drain.instance
        )
    }

    async fn explain_task(&self, drain: &Drain, task: &Task) -> Result<String> {
        if task.asked_to_stop {
            return Ok("It has been told to stop, and is deregistering or using its stop timeout.".into());
        }
        let (Some(service), Some(registration)) = (task.service(), drain.registration_of(task)) else {
            return Ok("Draining does not move standalone tasks. Let it finish, or set changeover:standalone-tasks or \
                       changeover:ignore-tasks."
                .into());
        };
        if drain.services.get(service) == Some(&true) {
            return Ok("It is a daemon, which is stopped once the other tasks have gone.".into());
        }
        let name = &registration.cluster;
        if self.is_protected(name, &task.arn).await? {
            return Ok(
                "It has task protection. Lift that with aws ecs update-task-protection, or let it expire."
                    .into(),
            );
        }
        let tasks = || drain.tasks.values().map(|known| &known.task);
        let mut services = Services::new();
        self.add_services(name, &mut services, tasks().filter_map(Task::service)).await?;
        let mut cluster =
            Cluster { name: name.clone(), hosts: self.hosts(name).await?, ..Cluster::default() };
        self.add_placement(&mut cluster, &services).await?;
        Ok(match Floor::of(&cluster, |_| false).vacate(&drain.instance, cluster.movers(tasks())) {
            Err(obstacle) => format!("ECS cannot move it, because {obstacle}. {}", obstacle.remedy()),
            Ok(()) => format!(
                "There is room, but no replacement has become healthy. See the events of service {service}."
            ),
        })
    }
}
