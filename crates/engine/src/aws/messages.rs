//! Sending to SNS, EventBridge and Lambda.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_sdk_sns::types::MessageAttributeValue;
use aws_smithy_types::Blob;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Aws, During};
use crate::{Error, Result, Unless};

impl Aws {
    pub(crate) async fn publish(
        &self,
        topic: &str,
        subject: &str,
        text: String,
        attributes: &[(&str, &str)],
    ) -> Result<()> {
        // A subject is one line of fewer than 100 characters.
        let subject: String = subject.chars().filter(|c| !c.is_control()).take(99).collect();
        let request = self.clients.sns().publish().topic_arn(topic).subject(subject).message(text);
        let attribute = |(name, value): &(&str, &str)| {
            let value = MessageAttributeValue::builder().data_type("String").string_value(*value).build();
            Some((name.to_string(), value.ok()?))
        };
        let request = request.set_message_attributes(attributes.iter().map(attribute).collect());
        request.send().await.during("Publish").map(drop)
    }

    pub(crate) async fn put_event(&self, detail_type: &str, detail: &Value) -> Result<()> {
        let entry = PutEventsRequestEntry::builder().source("changeover").detail_type(detail_type);
        let request = self.clients.events().put_events().entries(entry.detail(detail.to_string()).build());
        let reply = request.send().await.during("PutEvents")?;
        let failure = reply.entries().iter().find_map(|entry| entry.error_code());
        failure.map_or(Ok(()), |code| Err(Error::reply("PutEvents", code)))
    }

    pub(crate) async fn set_rule(&self, name: &str, is_enabled: bool) -> Result<()> {
        match is_enabled {
            true => {
                self.clients.events().enable_rule().name(name).send().await.during("EnableRule").map(drop)
            }
            false => {
                self.clients.events().disable_rule().name(name).send().await.during("DisableRule").map(drop)
            }
        }
    }

    pub(crate) async fn invoke<T: DeserializeOwned>(&self, function: &str, payload: Value) -> Result<T> {
        let request = self.clients.lambda().invoke().function_name(function);
        let reply = request.payload(Blob::new(payload.to_string())).send().await.during("Invoke")?;
        if reply.function_error().is_some() {
            return Err(Error::FunctionFailed(function.to_owned()));
        }
        serde_json::from_slice(reply.payload().map_or(&[][..], |blob| blob.as_ref()))
            .map_err(|cause| Error::Refused(format!("function {function} gave an unexpected reply: {cause}")))
    }

    pub async fn has_function(&self, name: &str) -> Result<bool> {
        let reply = self.clients.lambda().get_function_configuration().function_name(name).send().await;
        let reply = reply.during("GetFunctionConfiguration");
        Ok(reply.unless(|error| error.code() == "ResourceNotFoundException")?.is_some())
    }
}
