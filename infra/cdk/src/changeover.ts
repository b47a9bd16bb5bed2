import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Fn, Stack, Token } from "aws-cdk-lib";
import { ISubnet, IVpc } from "aws-cdk-lib/aws-ec2";
import { CfnFunction } from "aws-cdk-lib/aws-lambda";
import { RetentionDays } from "aws-cdk-lib/aws-logs";
import { Asset } from "aws-cdk-lib/aws-s3-assets";
import { ITopic, Topic } from "aws-cdk-lib/aws-sns";
import { CfnInclude } from "aws-cdk-lib/cloudformation-include";
import { Construct } from "constructs";

import { settleConditions } from "./conditions";
import { ChangeoverBase } from "./manage";
import { acknowledgeFindings } from "./nag";

export interface ChangeoverProps {
  /** The folder of a release, which decides the architecture. @default the one in this package */
  readonly release?: string;
  /** An address to subscribe to the alert topic. */
  readonly alertEmail?: string;
  /** Alarms for when changeover itself is failing or silent. @default true */
  readonly alarms?: boolean;
  /** Lets changeover stop, retype and start instances that are tagged `changeover:set`. @default false */
  readonly allowSets?: boolean;
  /** Lets a group be rolled back to a launch template. Without it, a failed rollout of a template halts. @default true */
  readonly allowTemplateRollback?: boolean;
  /** The ECS clusters that changeover may drain, such as `prod-*`. @default all */
  readonly clusterPattern?: string;
  /** The start of the names of SSM parameters that hold image ids, such as `/images/`. */
  readonly imageParameterPath?: string;
  /** The roles that your launch templates give their instances. A rollback may pass only these to EC2. @default any */
  readonly instanceRoleArns?: readonly string[];
  /** @default one month */
  readonly logRetention?: Exclude<RetentionDays, RetentionDays.INFINITE>;
  /** The ARN of a policy to set as the permissions boundary of every role. */
  readonly permissionsBoundary?: string;
  /** Where to run the probe function, for `checkTcp` and `checkHttp`. */
  readonly probe?: { readonly vpc: IVpc; readonly subnets: readonly ISubnet[] };
}

interface Parameter {
  Type: string;
  Default?: string | number;
  AllowedPattern?: string;
}

interface Template extends Record<string, unknown> {
  Parameters: Record<string, Parameter>;
  Resources: Record<string, { Type: string; Properties?: { Code?: { S3Key: string } } }>;
}

/** The template's parameters that these properties set. */
export function parametersFor(props: ChangeoverProps): Record<string, unknown> {
  return {
    AlertEmail: props.alertEmail,
    Alarms: props.alarms?.toString(),
    AllowSets: props.allowSets?.toString(),
    AllowTemplateRollback: props.allowTemplateRollback?.toString(),
    ClusterPattern: props.clusterPattern,
    ImageParameterPath: props.imageParameterPath,
    InstanceRoleArns: props.instanceRoleArns,
    LogRetentionDays: props.logRetention,
    PermissionsBoundary: props.permissionsBoundary,
    ProbeVpc: props.probe?.vpc.vpcId,
    ProbeSubnets: props.probe?.subnets.map((subnet) => subnet.subnetId),
  };
}

/** Every parameter gets a value here, since `cdk deploy` would keep a parameter's previous one. */
function valueOf(name: string, parameter: Parameter, given: unknown): unknown {
  const pattern = parameter.AllowedPattern;
  if (typeof given === "string" && pattern && !Token.isUnresolved(given) && !RegExp(`^(${pattern})$`).test(given)) {
    throw new Error(`changeover's ${name} must match ${pattern}`);
  }
  const fallback = parameter.Default ?? "";
  return given ?? (parameter.Type === "CommaDelimitedList" ? String(fallback).split(",") : fallback);
}

function include(scope: Construct, template: Template, parameters: Record<string, unknown>): CfnInclude {
  const folder = mkdtempSync(join(tmpdir(), "changeover-"));
  try {
    const templateFile = join(folder, "template.json");
    writeFileSync(templateFile, JSON.stringify(template));
    return new CfnInclude(scope, "Template", { templateFile, parameters });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Deploys changeover. One serves every group in the account and region. */
export class Changeover extends ChangeoverBase {
  /** A changeover that something else has deployed. */
  static fromStackName(scope: Construct, id: string, stackName = "changeover"): ChangeoverBase {
    return new (class extends ChangeoverBase {
      protected readonly serviceToken = Fn.importValue(`${stackName}-ServiceToken`);
    })(scope, id);
  }

  /** The included template, for its resources and outputs. */
  readonly template: CfnInclude;
  readonly alertTopic: ITopic;
  protected readonly serviceToken: string;

  constructor(scope: Construct, id: string, props: ChangeoverProps = {}) {
    super(scope, id);
    if (Stack.of(this).nested) {
      throw new Error("changeover names its state machines after the stack, and a nested stack's name is too long");
    }
    if (props.probe?.subnets.length === 0) throw new Error("changeover's probe needs at least one subnet");
    const release = props.release ?? join(__dirname, "..", "release");
    const templateFile = join(release, "cloudformation.json");
    if (!existsSync(templateFile)) throw new Error(`${release} holds no release. Build one with infra/release.py`);
    const source = JSON.parse(readFileSync(templateFile, "utf8")) as Template;

    const given = parametersFor(props);
    const parameters = Object.fromEntries(
      Object.entries(source.Parameters).map(([name, parameter]) => [name, valueOf(name, parameter, given[name])]),
    );
    const settled = settleConditions(source, parameters) as Template;
    this.template = include(this, settled, parameters);

    for (const [logicalId, { Properties }] of Object.entries(settled.Resources)) {
      const resource = this.template.getResource(logicalId);
      if (resource instanceof CfnFunction && Properties?.Code) {
        const zip = new Asset(this, `${logicalId}Code`, { path: join(release, Properties.Code.S3Key) });
        resource.code = { s3Bucket: zip.s3BucketName, s3Key: zip.s3ObjectKey };
      }
    }
    this.alertTopic = Topic.fromTopicArn(this, "Alerts", this.template.getResource("AlertTopic").ref);
    this.serviceToken = Token.asString(this.template.getOutput("ServiceToken").value);
    acknowledgeFindings(this.template);
  }
}
