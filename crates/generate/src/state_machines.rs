//! The two rollout state machines, which differ only in the names of their states.
//!
//! A running execution keeps its definition. So the engine must never name a state that a released one lacks.

pub struct Machine {
    comment: &'static str,
    plan: &'static str,
    /// The name and comment of each state that carries a step out.
    acts: &'static [(&'static str, &'static str)],
    poll: (&'static str, &'static str),
}

pub const ROLLOUT: Machine = Machine {
    comment: "Replaces a group's outdated instances: terminate, drain, wait, replace. Start it with a group's name \
              as `group`.",
    plan: "Plan",
    acts: &[
        ("Surge", "Adds extra capacity, and suspends processes that would interfere."),
        ("Terminate", "Terminates instances. Their hook holds them until their tasks have stopped."),
        ("Drain", "Takes instances out of service in a way that can still be undone."),
        ("Restore", "Restores the group's sizes and processes, and puts drained instances back."),
    ],
    poll: ("Replace", "While replacements boot and pass the gates."),
};

pub const RETYPE: Machine = Machine {
    comment: "Changes the type of a set's instances in place, one at a time.",
    plan: "Check",
    acts: &[
        ("Drain", "Runs the drain document."),
        ("Stop", "Stops one instance."),
        ("Retype", "Changes its type, or puts the old one back."),
        ("Start", "Starts it."),
        ("Restore", "Leaves an instance as it was."),
    ],
    poll: ("Settle", "While an instance stops, boots or passes the gates."),
};

const ENDS: [&str; 7] = ["Succeeded", "HandedOver", "Idle", "Failed", "Aborted", "RolledBack", "Refused"];

impl Machine {
    pub fn definition(&self) -> String {
        let act = |(name, comment): &(&str, &str)| {
            include_str!("act.template").replace("<NAME>", name).replace("<COMMENT>", comment)
        };
        let steps = self.acts.iter().map(|(name, _)| *name).chain(["Wait", self.poll.0, "Bake"]).chain(ENDS);
        let choice = |name| {
            format!(r#"        {{ "Variable": "$.step", "StringEquals": "{name}", "Next": "{name}" }}"#)
        };
        include_str!("machine.template")
            .replace("<COMMENT>", self.comment)
            .replace("<CHOICES>", &steps.map(choice).collect::<Vec<_>>().join(",\n"))
            .replace("<ACTS>", &self.acts.iter().map(act).collect::<String>())
            .replace("<PLAN>", self.plan)
            .replace("<POLL>", self.poll.0)
            .replace("<POLL COMMENT>", self.poll.1)
    }
}
