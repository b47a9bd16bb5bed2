//! Remembering why there are no credentials.
//!
//! The SDK buries the cause in the error of the call, and a profile gives it only the first time.

use std::sync::{Arc, OnceLock};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};

#[derive(Debug)]
pub enum Failure {
    NoneFound,
    Unusable(String),
}

#[derive(Clone, Debug)]
pub struct RecordingProvider {
    provider: SharedCredentialsProvider,
    failure: Arc<OnceLock<Failure>>,
}

impl RecordingProvider {
    pub fn of(provider: SharedCredentialsProvider) -> RecordingProvider {
        RecordingProvider { provider, failure: Arc::default() }
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.get()
    }
}

impl ProvideCredentials for RecordingProvider {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.provider.provide_credentials().await.inspect_err(|error| {
                self.failure.get_or_init(|| match error {
                    CredentialsError::CredentialsNotLoaded(_) => Failure::NoneFound,
                    _ => {
                        let causes = anyhow::Chain::new(error).skip(1).map(ToString::to_string);
                        Failure::Unusable(causes.collect::<Vec<_>>().join(": "))
                    }
                });
            })
        })
    }

    fn fallback_on_interrupt(&self) -> Option<Credentials> {
        self.provider.fallback_on_interrupt()
    }
}
