//! CloudFormation stacks.

use std::collections::BTreeMap;

use aws_smithy_runtime_api::client::interceptors::SharedInterceptor;

use super::{Aws, During, owned};
use crate::{Result, Unless};

pub struct DescribedStack {
    pub status: String,
    pub outputs: BTreeMap<String, String>,
}

impl Aws {
    /// None if there is no such stack. `interceptor` sees the reply.
    pub async fn stack(
        &self,
        name: &str,
        interceptor: Option<SharedInterceptor>,
    ) -> Result<Option<DescribedStack>> {
        let request = self.clients.cloudformation().describe_stacks().stack_name(name).customize();
        let request = interceptor.into_iter().fold(request, |request, it| request.interceptor(it));
        let reply =
            request.send().await.during("DescribeStacks").unless(|error| error.says("does not exist"))?;
        Ok(reply.and_then(|reply| reply.stacks?.pop()).map(|stack| DescribedStack {
            status: owned(stack.stack_status()),
            outputs: stack
                .outputs()
                .iter()
                .map(|it| (owned(it.output_key()), owned(it.output_value())))
                .collect(),
        }))
    }

    /// The resource's own status, not the stack's.
    pub(crate) async fn is_updating(&self, stack: &str, resource: &str) -> Result<bool> {
        let request = self.clients.cloudformation().describe_stack_resource().stack_name(stack);
        let reply = request.logical_resource_id(resource).send().await.during("DescribeStackResource");
        let detail =
            reply.unless(|error| error.says("does not exist"))?.and_then(|it| it.stack_resource_detail);
        let status = owned(detail.and_then(|detail| detail.resource_status));
        Ok(matches!(status.as_str(), "UPDATE_IN_PROGRESS" | "UPDATE_ROLLBACK_IN_PROGRESS"))
    }

    pub async fn stack_template(&self, stack: &str) -> Result<String> {
        let reply = self.clients.cloudformation().get_template().stack_name(stack).send().await;
        Ok(owned(reply.during("GetTemplate")?.template_body))
    }
}
