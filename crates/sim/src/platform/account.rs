//! How a caller finds out who it is, and where the stack's parts are.

use serde_json::{Value, json};

use super::Cloud;
use crate::api::{ACCOUNT, ApiError, Input};
use crate::stack::{STACK_NAME, stack_id};
use crate::time::START;

impl Cloud {
    pub(super) fn caller_identity(&self, input: &Input) -> Result<Value, ApiError> {
        input.finish()?;
        let arn = format!("arn:aws:iam::{ACCOUNT}:user/operator");
        Ok(json!({ "Account": ACCOUNT, "Arn": arn, "UserId": "AIDASIMULATEDOPERATOR" }))
    }

    pub(super) fn describe_stacks(&self, input: &Input) -> Result<Value, ApiError> {
        let name = input.str("StackName");
        input.finish()?;
        if let Some((id, status)) = name.and_then(|id| self.stack.neighbours.get_key_value(id)) {
            let name = id.split('/').nth(1);
            let stack =
                json!({ "StackId": id, "StackName": name, "StackStatus": status, "CreationTime": START });
            return Ok(json!({ "Stacks": [stack] }));
        }
        let outputs =
            self.stack.outputs.iter().map(|(key, value)| json!({ "OutputKey": key, "OutputValue": value }));
        let stack = json!({
            "StackId": stack_id(),
            "StackName": STACK_NAME,
            "StackStatus": "CREATE_COMPLETE",
            "CreationTime": START,
            "Outputs": outputs.collect::<Value>(),
        });
        let deployed = !self.stack.functions.is_empty();
        match name {
            Some(name) if !deployed || (name != STACK_NAME && name != stack_id()) => {
                Err(input.invalid(format!("Stack with id {name} does not exist")))
            }
            _ => Ok(json!({ "Stacks": Vec::from_iter(deployed.then_some(stack)) })),
        }
    }
}
