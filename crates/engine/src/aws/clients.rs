//! The SDK's clients, each built when it is first used.

use std::sync::OnceLock;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_smithy_runtime::client::retries::{RetryPartition, TokenBucket};
use aws_smithy_types::retry::RetryConfig;
use aws_smithy_types::timeout::TimeoutConfig;

/// A pass is short and will be repeated, so it tries often and briefly.
fn patient() -> RetryConfig {
    RetryConfig::standard()
        .with_max_attempts(6)
        .with_initial_backoff(Duration::from_millis(200))
        .with_max_backoff(Duration::from_secs(2))
}

/// ECS allows an account 20 reads a second. When many instances drain at once, a quick retry only
/// takes another caller's turn.
fn queueing() -> RetryConfig {
    RetryConfig::standard()
        .with_max_attempts(8)
        .with_initial_backoff(Duration::from_millis(500))
        .with_max_backoff(Duration::from_secs(3))
}

/// For the one read that a release waits for, which may take another caller's turn.
fn urgent() -> RetryConfig {
    RetryConfig::standard()
        .with_max_attempts(12)
        .with_initial_backoff(Duration::from_millis(100))
        .with_max_backoff(Duration::from_millis(250))
}

fn timeouts() -> TimeoutConfig {
    let builder = TimeoutConfig::builder().connect_timeout(Duration::from_secs(3));
    builder
        .operation_attempt_timeout(Duration::from_secs(10))
        .operation_timeout(Duration::from_secs(25))
        .build()
}

macro_rules! clients {
    ($($(#[$doc:meta])* $name:ident: $sdk:ident, $retries:expr;)*) => {
        pub struct Clients {
            config: SdkConfig,
            $($name: OnceLock<$sdk::Client>,)*
        }

        impl Clients {
            pub fn new(config: &SdkConfig) -> Clients {
                Clients { config: config.clone(), $($name: OnceLock::new(),)* }
            }

            $(
                $(#[$doc])*
                pub fn $name(&self) -> &$sdk::Client {
                    self.$name.get_or_init(|| {
                        // The default retry quota is shared by the process, and a storm of throttles
                        // empties it just when retries matter most.
                        let partition = RetryPartition::custom("changeover").token_bucket(TokenBucket::unlimited());
                        let config = $sdk::config::Builder::from(&self.config)
                            .retry_config($retries)
                            .retry_partition(partition.build())
                            .timeout_config(timeouts());
                        $sdk::Client::from_conf(config.build())
                    })
                }
            )*
        }
    };
}

clients! {
    autoscaling: aws_sdk_autoscaling, patient();
    /// For calls that have no idempotency token: after a lost reply, a retry could decrement twice.
    autoscaling_once: aws_sdk_autoscaling, RetryConfig::disabled();
    classic: aws_sdk_elasticloadbalancing, patient();
    cloudformation: aws_sdk_cloudformation, patient();
    cloudtrail: aws_sdk_cloudtrail, patient();
    cloudwatch: aws_sdk_cloudwatch, patient();
    dynamodb: aws_sdk_dynamodb, patient();
    ec2: aws_sdk_ec2, patient();
    ecs: aws_sdk_ecs, queueing();
    ecs_urgent: aws_sdk_ecs, urgent();
    elb: aws_sdk_elasticloadbalancingv2, patient();
    events: aws_sdk_eventbridge, patient();
    lambda: aws_sdk_lambda, patient();
    sfn: aws_sdk_sfn, patient();
    sns: aws_sdk_sns, patient();
    ssm: aws_sdk_ssm, patient();
    /// For SendCommand, which would run the document twice.
    ssm_once: aws_sdk_ssm, RetryConfig::disabled();
    sts: aws_sdk_sts, patient();
}
