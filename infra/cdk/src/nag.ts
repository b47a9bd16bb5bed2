import { CfnResource, Validations } from "aws-cdk-lib";
import { CfnInclude } from "aws-cdk-lib/cloudformation-include";

const lambdaPolicy = (name: string): string =>
  `IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/service-role/AWSLambda${name}ExecutionRole]`;

const WILDCARDS =
  "Groups, instances and tasks opt in after deployment, so no policy can name them. " +
  "Writes are limited by a tag or a name prefix where AWS allows, and no action is a wildcard.";

/** For each type of resource, the rules of cdk-nag's AwsSolutions pack that it departs from, and why. */
const EXCEPTIONS: Record<string, Record<string, string>> = {
  "AWS::DynamoDB::Table": {
    DDB3: "The tables hold locks, work in progress and what groups launch. An earlier state of them would be wrong, not useful.",
  },
  "AWS::IAM::ManagedPolicy": { IAM5: WILDCARDS },
  "AWS::IAM::Role": {
    IAM5: WILDCARDS,
    [lambdaPolicy("Basic")]: "SAM adds it to every function. It allows only writing logs.",
    [lambdaPolicy("VPCAccess")]: "Lambda needs it to make the probe's network interfaces.",
  },
  "AWS::SNS::Topic": {
    SNS3: "Only Auto Scaling, CloudWatch and the stack's own functions publish, and the functions use TLS.",
  },
  "AWS::SQS::Queue": {
    SQS3: "This is the queue of failed events, as the functions' failure destination.",
    SQS4: "Only Lambda itself sends to it.",
  },
  "AWS::StepFunctions::StateMachine": {
    SF1: "A standard execution keeps its whole history for 90 days, and the functions log each step.",
    SF2: "Every task is a call of one function, so a trace would add cost and nothing to the history.",
  },
};

export function acknowledgeFindings(template: CfnInclude): void {
  for (const resource of template.node.findAll().filter(CfnResource.isCfnResource)) {
    for (const [rule, reason] of Object.entries(EXCEPTIONS[resource.cfnResourceType] ?? {})) {
      Validations.of(resource).acknowledge({ id: `AwsSolutions-${rule}`, reason });
    }
  }
}
