//! What an operator can ask of one instance.

use changeover_core::drain::{Drain, Sight};
use changeover_core::fleet::InstanceId;

use crate::aws::groups::Group;
use crate::store::until_no_conflict;
use crate::{Engine, Error, Result};

impl Engine {
    /// Moves an instance's tasks off it, and keeps it empty until [`Engine::undrain`].
    pub async fn drain_by_hand(&self, instance: &InstanceId) -> Result<Option<Drain>> {
        let group = self.tagged_group_of(instance).await?;
        group.require_managed()?;
        if self
            .locate(std::slice::from_ref(instance), group.policy().cluster.as_deref())
            .await?
            .registrations()
            .is_empty()
        {
            return Err(Error::Refused(format!(
                "{instance} is in no ECS cluster, so it has no tasks to move"
            )));
        }
        self.want_drained(&group, instance, |drain| drain.by_hand = true).await?;
        Ok(self.load(&instance.0).await?.value)
    }

    /// Sets an instance back to ACTIVE, whoever drained it by hand.
    pub async fn undrain(&self, instance: &InstanceId) -> Result<()> {
        let group = self.tagged_group_of(instance).await?;
        until_no_conflict(async || {
            let mut pass = self.pass(&group, self.load(&instance.0).await?);
            if pass.drain.rollout.is_some() {
                let name = changeover_core::rollout::quoted(&group.name);
                return Err(Error::Refused(format!(
                    "a rollout is replacing {instance}. To stop it: changeover abort {name}"
                )));
            }
            pass.drain.by_hand = false;
            if pass.drain.is_wanted() {
                return Err(Error::Refused(format!("{instance} is terminating, which cannot be taken back")));
            }
            pass.discover(&mut Sight::default()).await?;
            pass.drain.registrations.iter_mut().for_each(|registration| registration.ours = true);
            pass.drain.returned = None;
            pass.run().await
        })
        .await
    }

    /// Stops a draining instance's tasks gracefully. It goes once they have stopped.
    pub async fn release(&self, instance: &InstanceId) -> Result<Option<Drain>> {
        let group = self.tagged_group_of(instance).await?;
        until_no_conflict(async || {
            let mut pass = self.pass(&group, self.load(&instance.0).await?);
            if !pass.drain.is_wanted() && !pass.join_hook(None).await? {
                return Err(Error::Refused(format!(
                    "{instance} is not draining. To start: changeover drain {instance}"
                )));
            }
            // Listing afresh lets every task be stopped at once.
            (pass.drain.forced, pass.drain.last_look) = (true, None);
            pass.run().await
        })
        .await?;
        Ok(self.load(&instance.0).await?.value)
    }

    /// With `mode=off` no drain starts, but one that has begun can still be ended.
    async fn tagged_group_of(&self, instance: &InstanceId) -> Result<Group> {
        let found = self.membership(instance).await?;
        let (name, _) =
            found.ok_or_else(|| Error::Refused(format!("{instance} is in no Auto Scaling group")))?;
        let group = self.group_without_members(&name).await?.ok_or(Error::NoSuchGroup(name))?;
        if group.policy().mode.is_none() {
            group.require_managed()?;
        }
        Ok(group)
    }
}
