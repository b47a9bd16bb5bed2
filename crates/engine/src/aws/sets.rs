//! Plain instances that share a `changeover:set` tag. A set is read as a group named `set:NAME`,
//! which no Auto Scaling group can be called, so that it shares the planner, lock and controls.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use aws_sdk_ec2::types::{AttributeValue, Instance, Tag};
use changeover_core::fleet::{InstanceId, Member, Phase, Power, Sizes};
use changeover_core::launch::{Origin, Source, Target};
use changeover_core::policy::{PREFIX, Problem};

use super::groups::Group;
use super::machines::{Machine, filter};
use super::owned;
use crate::{During, Engine, Result};

const SET: &str = "set:";
/// EC2 matches a tag's key in its exact case, but `?` stands for any letter.
const SET_KEYS: [&str; 2] = ["?hangeover:?et", "CHANGEOVER:SET"];
/// These say something about one instance, so a set's members need not agree on them.
const OWN_TAGS: [&str; 4] = ["set", "instance-type", "order", "signal"];

pub fn set_name(set: &str) -> String {
    format!("{SET}{}", set.trim().trim_start_matches(SET).to_lowercase())
}

pub fn is_set(name: &str) -> bool {
    name.starts_with(SET)
}

#[derive(Clone, Debug)]
pub struct Plain {
    pub machine: Machine,
    pub described: Instance,
}

impl Plain {
    pub fn instance_type(&self) -> String {
        owned(self.described.instance_type().map(|name| name.as_str()))
    }

    pub fn wanted_type(&self) -> Option<String> {
        self.machine.tag("instance-type").filter(|name| !name.is_empty()).map(str::to_lowercase)
    }

    pub fn zone(&self) -> String {
        owned(self.described.placement().and_then(|placement| placement.availability_zone()))
    }

    pub fn power(&self) -> Power {
        match self.machine.state.as_str() {
            "running" => Power::Running,
            "stopped" => Power::Stopped,
            _ => Power::Changing,
        }
    }

    fn member(&self) -> Member {
        let (id, instance_type) = (self.machine.id.clone(), self.instance_type());
        Member {
            zone: self.zone(),
            weight: 1,
            phase: if self.power() == Power::Running { Phase::InService } else { Phase::Launching },
            healthy: true,
            protected: false,
            origin: Origin {
                source: Some(Source::Types([(id.clone(), instance_type.clone())].into())),
                instance_type,
            },
            gate: None,
            id,
        }
    }
}

impl Group {
    pub fn is_set(&self) -> bool {
        is_set(&self.name)
    }

    pub(super) fn wanted_types(&self) -> Target {
        let wanted = self.plain.iter().filter_map(|it| Some((it.machine.id.clone(), it.wanted_type()?)));
        Target::of(Source::Types(wanted.collect()))
    }

    /// A setting on any member holds for the set.
    fn of_set(name: String, plain: Vec<Plain>) -> Group {
        let mut tags: BTreeMap<String, String> = BTreeMap::new();
        let mut problems = Vec::new();
        let mut object = |key: &str, value: &str, reason: String| {
            problems.push(Problem { key: key.to_owned(), value: value.to_owned(), reason });
        };
        for (key, value) in plain.iter().flat_map(|it| &it.machine.tags) {
            let (key, value) = (key.trim().to_lowercase(), value.trim());
            let Some(setting) = key.strip_prefix(PREFIX).filter(|setting| !OWN_TAGS.contains(setting)) else {
                continue;
            };
            match tags.get(&key) {
                _ if setting == "check-signal" => {
                    object(
                        &key,
                        value,
                        "User data does not run again after a restart. Use another check.".into(),
                    );
                }
                Some(first) if !first.eq_ignore_ascii_case(value) => {
                    object(
                        &key,
                        value,
                        format!("Another instance of the set says {first:?}. Make them agree."),
                    );
                }
                _ => drop(tags.insert(key, value.to_owned())),
            }
        }
        problems.dedup();
        tags.entry(format!("{PREFIX}mode")).or_insert("roll".into());
        tags.extend(
            [("strategy", "stateful"), ("suspend", "none")]
                .map(|(key, value)| (format!("{PREFIX}{key}"), value.into())),
        );
        let count = plain.len() as u32;
        Group {
            arn: name.clone(),
            name,
            sizes: Sizes { min: count, desired: count, max: count },
            suspended: Default::default(),
            tags,
            members: plain.iter().map(Plain::member).collect(),
            deleting: false,
            described: AutoScalingGroup::builder().build(),
            plain,
            problems,
        }
    }
}

impl Engine {
    pub(super) async fn sets(&self) -> Result<Vec<Group>> {
        let alive = filter("instance-state-name", ["pending", "running", "stopping", "stopped"]);
        let mut sets: BTreeMap<String, Vec<Plain>> = BTreeMap::new();
        for described in self.instances(vec![filter("tag-key", SET_KEYS), alive]).await? {
            let machine = Machine::new(&described);
            if let Some(name) = machine.tag("set").filter(|name| !name.is_empty()).map(set_name) {
                sets.entry(name).or_default().push(Plain { machine, described });
            }
        }
        Ok(sets.into_iter().map(|(name, plain)| Group::of_set(name, plain)).collect())
    }

    /// Never forced: that would risk the instance's file systems.
    pub(crate) async fn stop_instance(&self, instance: &InstanceId) -> Result<()> {
        self.clients
            .ec2()
            .stop_instances()
            .instance_ids(&instance.0)
            .send()
            .await
            .during("StopInstances")
            .map(drop)
    }

    pub(crate) async fn start_instance(&self, instance: &InstanceId) -> Result<()> {
        self.clients
            .ec2()
            .start_instances()
            .instance_ids(&instance.0)
            .send()
            .await
            .during("StartInstances")
            .map(drop)
    }

    pub(crate) async fn set_instance_type(&self, instance: &InstanceId, to: &str) -> Result<()> {
        let request = self.clients.ec2().modify_instance_attribute().instance_id(&instance.0);
        let request = request.instance_type(AttributeValue::builder().value(to).build());
        request.send().await.during("ModifyInstanceAttribute").map(drop)
    }

    /// Sets `changeover:<name>` on instances.
    pub(crate) async fn tag_instances(
        &self,
        instances: &[InstanceId],
        name: &str,
        value: &str,
    ) -> Result<()> {
        for batch in instances.chunks(1000) {
            let request = self
                .clients
                .ec2()
                .create_tags()
                .set_resources(Some(batch.iter().map(|id| id.0.clone()).collect()));
            request
                .tags(Tag::builder().key(format!("{PREFIX}{name}")).value(value).build())
                .send()
                .await
                .during("CreateTags")?;
        }
        Ok(())
    }
}
