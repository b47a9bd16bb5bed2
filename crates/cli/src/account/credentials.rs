//! Remembering why there are no credentials.
//!
//! The SDK buries the cause in the error of the call, and a profile gives it only the first time.

use std::sync::{Arc, OnceLock};

use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};

#[derive(Debug)]
pub enum Lack {
    NoneFound,
    Unusable(String),
}

#[derive(Clone, Debug)]
pub struct Witness {
    provider: SharedCredentialsProvider,
    lack: Arc<OnceLock<Lack>>,
}

impl Witness {
    pub fn of(provider: SharedCredentialsProvider) -> Witness {
        Witness { provider, lack: Arc::default() }
    }

    pub fn lack(&self) -> Option<&Lack> {
        self.lack.get()
    }
}

impl ProvideCredentials for Witness {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.provider.provide_credentials().await.inspect_err(|error| {
                self.lack.get_or_init(|| match error {
                    CredentialsError::CredentialsNotLoaded(_) => Lack::NoneFound,
                    _ => {
                        let causes = anyhow::Chain::new(error).skip(1).map(ToString::to_string);
                        Lack::Unusable(causes.collect::<Vec<_>>().join(": "))
                    }
                });
            })
        })
    }

    fn fallback_on_interrupt(&self) -> Option<Credentials> {
        self.provider.fallback_on_interrupt()
    }
}
