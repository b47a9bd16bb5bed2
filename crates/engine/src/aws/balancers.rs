//! Target groups and classic load balancers.

use changeover_core::time::seconds;
use changeover_core::{Balancer, TargetHealth, Targets};
use jiff::SignedDuration;

use super::{Aws, During, owned};
use crate::Result;

pub(super) fn balancers(
    target_groups: impl IntoIterator<Item = String>,
    classic: impl IntoIterator<Item = String>,
) -> Vec<Balancer> {
    target_groups
        .into_iter()
        .map(Balancer::TargetGroup)
        .chain(classic.into_iter().map(Balancer::Classic))
        .collect()
}

impl Aws {
    /// Names no instance, since naming one that has just gone fails the whole call.
    pub async fn target_health(&self, balancer: &Balancer) -> Result<Targets> {
        let mut targets = Targets::new();
        let mut add =
            |id: String, port, state| targets.entry(id).or_default().push(TargetHealth { port, state });
        match balancer {
            Balancer::TargetGroup(arn) => {
                let reply = self.clients.elb().describe_target_health().target_group_arn(arn).send().await;
                for it in reply.during("DescribeTargetHealth")?.target_health_descriptions() {
                    let (target, state) = (it.target(), it.target_health().and_then(|health| health.state()));
                    add(owned(target.and_then(|it| it.id())), target.and_then(|it| it.port()), owned(state));
                }
            }
            Balancer::Classic(name) => {
                let reply =
                    self.clients.classic().describe_instance_health().load_balancer_name(name).send().await;
                for it in reply.during("DescribeInstanceHealth")?.instance_states() {
                    add(owned(it.instance_id()), None, owned(it.state()));
                }
            }
        }
        Ok(targets)
    }

    /// The longest that any of these balancers lets connections finish.
    pub async fn deregistration_delay(&self, balancers: &[Balancer]) -> Result<SignedDuration> {
        let mut longest = None;
        for balancer in balancers {
            longest = longest.max(match balancer {
                Balancer::TargetGroup(arn) => {
                    let request = self.clients.elb().describe_target_group_attributes().target_group_arn(arn);
                    let reply = request.send().await.during("DescribeTargetGroupAttributes")?;
                    let key = Some("deregistration_delay.timeout_seconds");
                    reply
                        .attributes()
                        .iter()
                        .find(|it| it.key() == key)
                        .and_then(|it| it.value()?.parse().ok())
                }
                Balancer::Classic(name) => {
                    let request =
                        self.clients.classic().describe_load_balancer_attributes().load_balancer_name(name);
                    let reply = request.send().await.during("DescribeLoadBalancerAttributes")?;
                    let draining = reply.load_balancer_attributes().and_then(|it| it.connection_draining());
                    draining.filter(|it| it.enabled()).and_then(|it| it.timeout())
                }
            });
        }
        Ok(seconds(longest.unwrap_or(0).into()))
    }
}
