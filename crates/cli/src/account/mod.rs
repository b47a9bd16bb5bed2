//! Reaching the changeover stack in a real account.

mod clock;
mod credentials;
mod errors;

use std::sync::Arc;

use anyhow::{Context, bail};
use aws_config::Region;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::interceptors::SharedInterceptor;
use changeover_engine::aws::Aws;
use changeover_engine::{Engine, Stack};
use changeover_net::custom_resource::Https;

use self::clock::AwsClock;
use self::credentials::RecordingProvider;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Account")]
pub struct Options {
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

/// One region of one account.
pub struct Account {
    /// It knows the stack once [`Account::find_stack`] has found that.
    pub engine: Engine,
    pub stack_name: String,
    pub region: String,
    profile: Option<String>,
    credentials: RecordingProvider,
    clock: AwsClock,
}

impl Account {
    pub async fn open(options: &Options) -> anyhow::Result<Account> {
        let clock = AwsClock::default();
        let mut loader = aws_config::from_env().time_source(clock.clone());
        if let Some(profile) = &options.profile {
            loader = loader.profile_name(profile.trim());
        }
        if let Some(region) = &options.region {
            loader = loader.region(Region::new(region.trim().to_lowercase()));
        }
        let config = loader.load().await;
        let Some(region) = config.region().cloned() else {
            bail!("no AWS region is set. Pass --region, set AWS_REGION, or give the profile a region");
        };
        // The SDK lets keys in the environment win over a profile that was asked for, which would mean
        // acting on the wrong account. The AWS CLI does not, and neither does changeover.
        let credentials = RecordingProvider::of(match &options.profile {
            Some(profile) => {
                let provider = ProfileFileCredentialsProvider::builder()
                    .configure(&ProviderConfig::without_region().with_region(Some(region.clone())))
                    .profile_name(profile.trim());
                SharedCredentialsProvider::new(provider.build())
            }
            None => config.credentials_provider().context("the AWS SDK gave no source of credentials")?,
        });
        let provider = SharedCredentialsProvider::new(credentials.clone());
        let config = config.into_builder().credentials_provider(provider).build();
        let engine = Engine::new(Arc::new(Aws::new(&config)), Stack::default(), Arc::new(Https));
        let stack_name = options.stack.trim().to_owned();
        Ok(Account {
            engine,
            stack_name,
            region: region.to_string(),
            profile: options.profile.clone(),
            credentials,
            clock,
        })
    }

    /// Returns the stack's status, or None if it is not deployed here.
    pub async fn find_stack(&mut self) -> anyhow::Result<Option<String>> {
        let (aws, clock) = (self.engine.aws.clone(), SharedInterceptor::new(self.clock.clone()));
        let Some(found) = aws.stack(&self.stack_name, Some(clock)).await? else { return Ok(None) };
        let stack = Stack::from_outputs(|name| found.outputs.get(name).cloned())
            .with_context(|| format!("cannot use stack {}, which is {}", self.stack_name, found.status))?;
        self.engine = Engine::new(aws, stack, Arc::new(Https));
        Ok(Some(found.status))
    }

    pub async fn require_stack(&mut self) -> anyhow::Result<&Engine> {
        if self.find_stack().await?.is_none() {
            let Account { stack_name, region, .. } = self;
            bail!("there is no stack named {stack_name} in {region}. {DEPLOY}");
        }
        Ok(&self.engine)
    }
}

pub const DEPLOY: &str = "Deploy changeover there, or pass --region or --stack.";
