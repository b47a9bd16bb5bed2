//! The names of the deployed stack's resources.

use changeover_core::hook::TerminationHook;
use changeover_core::rollout::Rollout;
use changeover_core::set::is_set;

use crate::aws::executions::execution_arn;
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub table: String,
    pub rollout_machine: String,
    pub retype_machine: String,
    pub timer_machine: String,
    pub wait_machine: String,
    pub removal_machine: String,
    pub hook_topic: String,
    /// The role with which Auto Scaling publishes to the hook topic.
    pub hook_role: String,
    pub alert_topic: String,
    pub log_group: String,
    /// Whether the stack has the rights to point a group at a launch template.
    pub template_rollback: bool,
    /// Whether it has the rights to stop and retype a set's instances.
    pub allows_sets: bool,
    /// Only those functions know these that need them.
    pub repoint_function: Option<String>,
    pub source_table: Option<String>,
    pub request_function: Option<String>,
    pub operator_function: Option<String>,
    /// The rule that sends the ends of tasks to the drain function.
    pub task_rule: Option<String>,
}

impl Stack {
    /// From a function's environment, where the stack's output `HookTopic` is `CHANGEOVER_HOOK_TOPIC`.
    pub fn from_env(variable: impl Fn(&str) -> Option<String>) -> Result<Stack> {
        Stack::from_outputs(|output| {
            let words = output.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c]));
            variable(&format!("CHANGEOVER{}", words.collect::<String>().to_uppercase()))
        })
    }

    pub fn from_outputs(output: impl Fn(&str) -> Option<String>) -> Result<Stack> {
        let get = |name: &str| {
            output(name)
                .ok_or_else(|| Error::Refused(format!("the changeover stack does not name its {name}")))
        };
        Ok(Stack {
            table: get("Table")?,
            rollout_machine: get("RolloutMachine")?,
            retype_machine: get("RetypeMachine")?,
            timer_machine: get("TimerMachine")?,
            wait_machine: get("WaitMachine")?,
            removal_machine: get("RemovalMachine")?,
            hook_topic: get("HookTopic")?,
            hook_role: get("HookRole")?,
            alert_topic: get("AlertTopic")?,
            log_group: output("Logs").unwrap_or_default(),
            template_rollback: get("TemplateRollback")? == "true",
            allows_sets: output("Sets").is_none_or(|it| it == "true"),
            request_function: output("RequestFunction"),
            operator_function: output("OperatorFunction"),
            repoint_function: output("RepointFunction"),
            source_table: output("SourceTable"),
            task_rule: output("TaskRule"),
        })
    }

    pub fn hook(&self) -> TerminationHook {
        TerminationHook::ours(&self.hook_topic, &self.hook_role)
    }

    pub fn machine_of(&self, rollout: &Rollout) -> &str {
        if is_set(&rollout.group) { &self.retype_machine } else { &self.rollout_machine }
    }

    pub fn execution_arn(&self, rollout: &Rollout) -> String {
        execution_arn(self.machine_of(rollout), &rollout.lock.execution)
    }
}
