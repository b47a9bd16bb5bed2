//! How instances differ from what their group would launch now.

use std::collections::BTreeMap;

use changeover_core::{InstanceId, Member, Source, Target};
use changeover_engine::Result;
use changeover_engine::aws::Aws;
use changeover_engine::aws::launch_settings::{Difference, IMAGE, TYPE};
use serde::Serialize;

/// Instances that were launched alike.
#[derive(Debug, Serialize)]
pub struct Cohort {
    pub launched_from: String,
    pub instances: Vec<InstanceId>,
    pub differences: Vec<Difference>,
    /// False if their launch source is gone, so that only the image and the type could be compared.
    pub compared_in_full: bool,
}

pub async fn cohorts(aws: &Aws, target: &Target, members: &[&Member]) -> Result<Vec<Cohort>> {
    let machines = aws.instances(&members.iter().map(|member| member.id.clone()).collect::<Vec<_>>()).await?;
    let mut alike: BTreeMap<_, Vec<&Member>> = BTreeMap::new();
    for member in members {
        let image = machines.get(&member.id).and_then(|machine| machine.image.as_deref());
        alike.entry((&member.origin.source, &member.origin.instance_type, image)).or_default().push(member);
    }
    let mut cohorts: Vec<Cohort> = Vec::new();
    for ((source, instance_type, image), members) in alike {
        let launched_from = match source {
            Some(source) => aws.launch_settings(source).await?,
            None => None,
        };
        let wanted = target.sources_for(instance_type).first().copied();
        let mut new = aws.launch_settings(wanted.unwrap_or(&target.base)).await?.unwrap_or_default();
        if let Some(lines) = target.overrides.as_ref().filter(|lines| !lines.is_empty()) {
            let offered: Vec<&str> = lines.iter().filter_map(|line| line.instance_type.as_deref()).collect();
            new.show(TYPE, Some(wanted.map_or_else(|| offered.join(" or "), |_| instance_type.clone())));
        }
        if let Source::Types(types) = &target.base {
            new.show(IMAGE, image);
            new.show(TYPE, Some(types.get(&members[0].id).unwrap_or(instance_type)));
        }
        let compared_in_full = launched_from.is_some();
        let mut old = launched_from.unwrap_or_else(|| new.clone());
        // What the instance really runs wins over an alias or an override in its source.
        old.show(IMAGE, image);
        old.show(TYPE, Some(instance_type));
        let (launched_from, differences) = (members[0].origin.to_string(), old.differences(&new));
        let instances = members.iter().map(|member| member.id.clone());
        match cohorts.iter_mut().find(|it| it.launched_from == launched_from && it.differences == differences)
        {
            Some(same) => same.instances.extend(instances),
            None => {
                cohorts.push(Cohort {
                    launched_from,
                    instances: instances.collect(),
                    differences,
                    compared_in_full,
                });
            }
        }
    }
    Ok(cohorts)
}

#[cfg(test)]
mod tests {
    use aws_sdk_autoscaling::types::LaunchConfiguration;
    use aws_sdk_ec2::types::ResponseLaunchTemplateData;
    use changeover_engine::aws::launch_settings::{Difference, LaunchSettings};

    fn template(user_data: &str, groups: [&str; 2]) -> LaunchSettings {
        let data = ResponseLaunchTemplateData::builder().image_id("ami-1").user_data(user_data);
        LaunchSettings::of_template(&data.security_group_ids(groups[0]).security_group_ids(groups[1]).build())
    }

    #[test]
    fn user_data_is_only_said_to_have_changed() {
        let found =
            template("secret-1", ["sg-1", "sg-2"]).differences(&template("secret-2", ["sg-2", "sg-1"]));
        assert_eq!(found, [Difference { field: "user data".into(), old: None, new: None }]);
    }

    #[test]
    fn a_configuration_is_compared_with_a_template_field_by_field() {
        let old = LaunchConfiguration::builder()
            .image_id("ami-0")
            .user_data("same")
            .key_name("")
            .ebs_optimized(false);
        let old =
            LaunchSettings::of_configuration(&old.security_groups("sg-1").security_groups("sg-2").build());
        let image =
            Difference { field: "image".into(), old: Some("ami-0".into()), new: Some("ami-1".into()) };
        assert_eq!(old.differences(&template("same", ["sg-1", "sg-2"])), [image]);
    }
}
