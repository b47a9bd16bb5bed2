import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import cdk from "aws-cdk-lib";
import { Annotations, Match, Template } from "aws-cdk-lib/assertions";
import { AutoScalingGroup, UpdatePolicy } from "aws-cdk-lib/aws-autoscaling";
import { InstanceType, LaunchTemplate, MachineImage, Vpc } from "aws-cdk-lib/aws-ec2";
import { Cluster } from "aws-cdk-lib/aws-ecs";
import { AwsSolutionsChecks } from "cdk-nag";

import { parametersFor } from "../lib/changeover.js";
import { Changeover } from "../lib/index.js";

const released = JSON.parse(readFileSync(new URL("../release/cloudformation.json", import.meta.url), "utf8"));

function groupIn(stack, props = {}) {
  const machine = { instanceType: new InstanceType("t3.small"), machineImage: MachineImage.latestAmazonLinux2023() };
  const launchTemplate = new LaunchTemplate(stack, "Launch", machine);
  return new AutoScalingGroup(stack, "Web", { vpc: new Vpc(stack, "Vpc"), launchTemplate, ...props });
}

const warnings = (stack) =>
  Annotations.fromStack(stack)
    .findWarning("*", Match.stringLikeRegexp("ack: changeover:"))
    .map((warning) => /ack: changeover:(\w+)/.exec(warning.entry.data)[1]);

test("the stack has the release's resources and outputs, and its zips as assets", () => {
  const stack = new cdk.Stack();
  const vpc = { vpcId: new cdk.CfnParameter(stack, "Vpc").valueAsString };
  const probe = { vpc, subnets: [{ subnetId: "subnet-0123abcd" }] };
  const options = { alertEmail: "ops@example.com", logRetention: 7, instanceRoleArns: ["arn:aws:iam::123456789012:role/web"] };
  new Changeover(stack, "Changeover", { ...options, probe });
  const template = Template.fromStack(stack).toJSON();
  assert.deepEqual(Object.keys(template.Resources).sort(), Object.keys(released.Resources).sort());
  assert.deepEqual(Object.keys(template.Outputs).sort(), Object.keys(released.Outputs).sort());
  assert.match(JSON.stringify(template.Resources.RepointFunctionRole), /ec2:RunInstances.*role\/web/);
  assert.deepEqual(Object.keys(template.Parameters), ["Vpc", "BootstrapVersion"]);
  assert.deepEqual(Object.keys(template.Rules), ["CheckBootstrapVersion"]);
  assert.equal(template.Resources.AlertSubscription.Properties.Endpoint, "ops@example.com");
  assert.equal(template.Resources.Logs.Properties.RetentionInDays, 7);
  assert.match(JSON.stringify(template.Resources.SweeperFunction.Properties.Code), /cdk-\w+-assets.*[0-9a-f]{64}\.zip/);
  for (const id of ["RecordPolicy", "RolloutMachine", "TriggerFunctionExecutionEnded"]) {
    assert.deepEqual(template.Resources[id].Properties, released.Resources[id].Properties);
  }
});

test("what is not asked for is left out", () => {
  const stack = new cdk.Stack();
  new Changeover(stack, "Changeover", { alarms: false, allowTemplateRollback: false });
  const text = JSON.stringify(Template.fromStack(stack).toJSON());
  assert.doesNotMatch(text, /ProbeFunction|CloudWatch::Alarm|AlertSubscription|ec2:RunInstances|ec2:StopInstances|PermissionsBoundary|Fn::If/);
});

test("sets can be allowed", () => {
  const stack = new cdk.Stack();
  new Changeover(stack, "Changeover", { allowSets: true });
  assert.match(JSON.stringify(Template.fromStack(stack).toJSON()), /ec2:StopInstances/);
});

test("every parameter that the release leaves open has a property", () => {
  const settable = [...Object.keys(parametersFor({})), "Architecture", "CodeBucket"];
  assert.deepEqual(settable.sort(), Object.keys(released.Parameters).sort());
});

test("bad properties are refused with the cause", () => {
  assert.throws(() => new Changeover(new cdk.Stack(), "C", { release: "test" }), /test holds no release/);
  assert.throws(() => new Changeover(new cdk.Stack(), "C", { clusterPattern: "a b" }), /ClusterPattern must match/);
  assert.throws(() => new Changeover(new cdk.NestedStack(new cdk.Stack(), "N"), "C"), /nested stack/);
});

test("cdk-nag sees the roles and functions, and finds nothing that is not explained", () => {
  const app = new cdk.App();
  const vpc = Vpc.fromVpcAttributes(new cdk.Stack(app, "Network"), "Vpc", {
    vpcId: "vpc-1",
    availabilityZones: ["a"],
    privateSubnetIds: ["subnet-1"],
  });
  const probe = { vpc, subnets: vpc.privateSubnets };
  const { template } = new Changeover(new cdk.Stack(app, "changeover"), "Changeover", { probe });
  const findings = () => new AwsSolutionsChecks(app).validateScope(app).violations.map((found) => found.ruleName);
  assert.deepEqual(findings(), []);
  // The exception for wildcards is wide, and its reason says this.
  const actions = [];
  JSON.stringify(released, (key, value) => (key === "Action" && actions.push(value), value));
  assert.ok(actions.length > 0 && !actions.join().includes("*"));

  template.getResource("SweeperFunctionRole").managedPolicyArns = ["arn:aws:iam::aws:policy/AdministratorAccess"];
  assert.match(findings().join(), /IAM4.*AdministratorAccess/);
});

test("a managed group is tagged, and can make the deployment wait", () => {
  const stack = new cdk.Stack();
  Changeover.fromStackName(stack, "Changeover").manage(groupIn(stack), { batch: "25%", wait: true, failOnTimeout: true });
  const template = Template.fromStack(stack);
  template.hasResourceProperties("AWS::AutoScaling::AutoScalingGroup", {
    Tags: Match.arrayWith([
      { Key: "changeover:batch", Value: "25%", PropagateAtLaunch: false },
      { Key: "changeover:mode", Value: "roll", PropagateAtLaunch: false },
    ]),
  });
  const [{ Properties }] = Object.values(template.findResources("Custom::ChangeoverRollout"));
  assert.deepEqual(Properties.ServiceToken, { "Fn::ImportValue": "changeover-ServiceToken" });
  assert.match(Properties.Group.Ref, /^WebASG/);
  assert.equal(Properties.FailOnTimeout, true);
  assert.match(JSON.stringify(Properties.Version), /LatestVersionNumber/);
  assert.deepEqual(warnings(stack), []);
});

test("a group in changeover's own stack is deleted first", () => {
  const stack = new cdk.Stack();
  new Changeover(stack, "Changeover").manage(groupIn(stack));
  Template.fromStack(stack).hasResource("AWS::AutoScaling::AutoScalingGroup", { DependsOn: Match.arrayWith(["Removal"]) });
});

test("an update policy that replaces instances gets a warning", () => {
  const stack = new cdk.Stack();
  Changeover.fromStackName(stack, "Changeover").manage(groupIn(stack, { updatePolicy: UpdatePolicy.rollingUpdate() }));
  assert.deepEqual(warnings(stack), ["updatePolicy"]);
});

test("addCapacity's drain hook and update policy each get a warning", () => {
  const stack = new cdk.Stack();
  const group = new Cluster(stack, "Cluster").addCapacity("Hosts", { instanceType: new InstanceType("t3.small") });
  Changeover.fromStackName(stack, "Changeover").manage(group);
  assert.deepEqual(warnings(stack), ["drainHook", "updatePolicy"]);
});

test("an imported group, or a wait for a group that never rolls, is refused", () => {
  const stack = new cdk.Stack();
  const changeover = Changeover.fromStackName(stack, "Changeover");
  assert.throws(() => changeover.manage(AutoScalingGroup.fromAutoScalingGroupName(stack, "Old", "web")), /imported/);
  assert.throws(() => changeover.manage(groupIn(stack), { mode: "drain", wait: true }), /no rollout to wait for/);
});
