//! Reaching the changeover stack in a real account.

use std::sync::Arc;

use anyhow::{Context, bail};
use aws_config::Region;
use changeover_engine::{During, Engine, Stack, Tcp, Unless};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Account")]
pub struct Account {
    /// The AWS profile to use
    #[arg(long, global = true)]
    profile: Option<String>,
    /// The AWS region to use
    #[arg(long, global = true)]
    region: Option<String>,
    /// The name of changeover's CloudFormation stack
    #[arg(long, global = true, env = "CHANGEOVER_STACK", default_value = "changeover")]
    stack: String,
}

impl Account {
    /// An engine that knows no stack, for the calls that need none.
    pub async fn bare_engine(&self) -> Engine {
        let mut loader = aws_config::from_env();
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        Engine::new(&loader.load().await, Stack::default(), Arc::new(Tcp))
    }

    pub async fn engine(&self) -> anyhow::Result<Engine> {
        let mut engine = self.bare_engine().await;
        let reply = engine.clients.cloudformation().describe_stacks().stack_name(&self.stack).send().await;
        let Some(reply) = reply.during("DescribeStacks").unless(|error| error.says("does not exist"))? else {
            bail!(
                "there is no stack named {} in this region. Deploy changeover, or name it with --stack",
                self.stack
            );
        };
        let outputs = reply.stacks().first().context("DescribeStacks gave no stack")?.outputs();
        let output = |name: &str| {
            outputs.iter().find(|output| output.output_key() == Some(name))?.output_value.clone()
        };
        engine.stack = Stack::from_outputs(output)?;
        Ok(engine)
    }
}
