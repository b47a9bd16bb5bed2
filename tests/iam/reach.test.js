// What each role can reach, by an IAM evaluator that is not ours.

import assert from "node:assert/strict";
import { test } from "node:test";
import { runSimulation } from "@cloud-copilot/iam-simulate";
import { ACCOUNT, arn, policies, tagsOf } from "./policies.js";

const FUNCTIONS = [
  ...["LifecycleHook", "DrainEvents", "Trigger", "Sweeper", "BatchStep"],
  ...["Repoint", "Request", "Operator", "CustomResource", "Removal"],
];
const DRAINERS = ["LifecycleHook", "DrainEvents", "Sweeper", "BatchStep", "Operator"];
const role = (name, parameters) => policies("infra/template.yaml", `${name}Function`, parameters);
const person = (...ids) => ids.flatMap((id) => policies("infra/policies/template.yaml", id));

const GROUP = arn("autoscaling", "autoScalingGroup:1:autoScalingGroupName/web");
const INSTANCE = arn("ec2", "instance/i-1");
const TABLE = arn("dynamodb", "table/changeover-Table-X1");
const MACHINE = arn("states", "stateMachine:changeover-rollout");
const MANAGED = { "autoscaling:ResourceTag/changeover:mode": "roll" };
const IN_SET = { "aws:ResourceTag/changeover:set": "db" };
const SETS = { AllowSets: "true" };

// KMS's default, which leaves it to IAM.
const KEY_POLICY = {
  Version: "2012-10-17",
  Statement: [{ Effect: "Allow", Principal: { AWS: `arn:aws:iam::${ACCOUNT}:root` }, Action: "kms:*", Resource: "*" }],
};

async function may(documents, action, resource, contextVariables = {}) {
  const simulation = {
    identityPolicies: documents.map((policy, index) => ({ name: `policy${index}`, policy })),
    serviceControlPolicies: [],
    resourceControlPolicies: [],
    resourcePolicy: action.startsWith("kms:") ? KEY_POLICY : undefined,
    request: {
      action,
      principal: `arn:aws:iam::${ACCOUNT}:role/under-test`,
      resource: { accountId: ACCOUNT, resource },
      contextVariables,
    },
  };
  const outcome = await runSimulation(simulation, {});
  assert.notEqual(outcome.resultType, "error", `${action}: ${JSON.stringify(outcome.errors)}`);
  return outcome.overallResult === "Allowed";
}

/** Checks that just these functions may make the request. */
async function only(expected, action, resource, context, parameters) {
  const allowed = [];
  for (const name of FUNCTIONS) {
    if (await may(role(name, parameters), action, resource, context)) allowed.push(name);
  }
  assert.deepEqual(allowed, expected, `${action} on ${resource} with ${JSON.stringify(context)}`);
}

test("only a tagged group can be changed", async () => {
  const steps = ["TerminateInstanceInAutoScalingGroup", "SuspendProcesses", "ResumeProcesses"];
  const writers = {
    ...Object.fromEntries([...steps, "EnterStandby", "ExitStandby", "SetInstanceHealth"].map((it) => [it, ["BatchStep"]])),
    UpdateAutoScalingGroup: ["BatchStep", "Repoint"],
    PutLifecycleHook: ["Trigger", "Sweeper"],
    DeleteLifecycleHook: ["Trigger", "Sweeper", "Removal"],
    ExecutePolicy: ["Sweeper"],
    PutScalingPolicy: [],
    CreateOrUpdateTags: [],
    DeleteAutoScalingGroup: [],
  };
  for (const [action, functions] of Object.entries(writers)) {
    await only(functions, `autoscaling:${action}`, GROUP, MANAGED);
    await only([], `autoscaling:${action}`, GROUP, { "autoscaling:ResourceTag/Name": "web" });
  }
});

test("a hook can be answered in a group that has lost its tag", async () => {
  for (const action of ["CompleteLifecycleAction", "RecordLifecycleActionHeartbeat"]) {
    await only(DRAINERS, `autoscaling:${action}`, GROUP, MANAGED);
    await only(DRAINERS, `autoscaling:${action}`, GROUP, {});
  }
});

test("only the stack's own rule for stopped tasks can be switched, and none can be changed", async () => {
  const [own, other] = ["changeover-stops-5d1c", "changeover-stops-77aa"].map((name) => arn("events", `rule/${name}`));
  await only(DRAINERS, "events:EnableRule", own);
  await only(["Sweeper"], "events:DisableRule", own);
  await only([], "events:EnableRule", other);
  await only([], "events:DisableRule", other);
  await only([], "events:PutRule", own);
});

const change = (attribute, value) => ({ "ec2:Attribute": attribute, [`ec2:Attribute/${attribute}`]: value });

test("only a set's instances can be stopped or retyped, and only if the stack allows sets", async () => {
  for (const action of ["ec2:StopInstances", "ec2:StartInstances", "ec2:ModifyInstanceAttribute", "ssm:SendCommand"]) {
    const context = action.includes("Modify") ? change("InstanceType", "t3.micro") : {};
    await only(["BatchStep"], action, INSTANCE, { ...IN_SET, ...context }, SETS);
    await only([], action, INSTANCE, { ...IN_SET, ...context });
    await only([], action, INSTANCE, context, SETS);
  }
  const grant = ["kms:CreateGrant", arn("kms", "key/1"), { "kms:GrantIsForAWSResource": "true", "kms:ViaService": "ec2.us-east-1.amazonaws.com" }];
  await only(["BatchStep"], ...grant, SETS);
  await only([], ...grant);
  await only([], "ec2:TerminateInstances", INSTANCE, IN_SET, SETS);
});

test("no attribute but the type can be changed, even if EC2 does not name it", async () => {
  for (const context of [change("UserData", "IyE="), { "ec2:Attribute/UserData": "IyE=" }, {}]) {
    await only([], "ec2:ModifyInstanceAttribute", INSTANCE, { ...IN_SET, ...context }, SETS);
  }
});

test("only changeover- documents can be run, and only in a group or a set", async () => {
  await only(DRAINERS, "ssm:SendCommand", arn("ssm", "document/changeover-leave"));
  await only([], "ssm:SendCommand", arn("ssm", "document/wipe"));
  await only([], "ssm:SendCommand", arn("ssm", "document/AWS-RunShellScript"));
  await only(DRAINERS, "ssm:SendCommand", INSTANCE, { "ssm:resourceTag/aws:autoscaling:groupName": "web" });
  await only([], "ssm:SendCommand", INSTANCE, {}, SETS);
});

test("a check can be a changeover- function or a probe, and the only handler that is invoked is repoint", async () => {
  const invoke = (who, name, part) =>
    only(who, "lambda:InvokeFunction", arn("lambda", `function:${name}`), part && { "aws:ResourceTag/changeover:part": part });
  await invoke(["BatchStep"], "changeover-smoke-test");
  await invoke(["BatchStep"], "changeover-probe-vpc-1", "probe");
  await invoke([], "changeover-RemovalFunction-X1", "handler");
  await invoke(["Trigger", "Sweeper", "BatchStep"], "changeover-RepointFunction-X1", "handler");
  await invoke([], "billing");
  await invoke([], "changeover-OperatorFunction-X1", "handler");
  await invoke(["CustomResource"], "changeover-RequestFunction-X1", "handler");
});

test("ClusterPattern keeps ECS writes to its clusters, and services are out of reach", async () => {
  const writes = [
    ["ecs:StopTask", "task", DRAINERS],
    ["ecs:UpdateContainerInstancesState", "container-instance", DRAINERS],
    ["ecs:PutAttributes", "container-instance", ["BatchStep"]],
    ["ecs:DeleteAttributes", "container-instance", ["BatchStep"]],
  ];
  for (const [action, kind, functions] of writes) {
    const request = [action, arn("ecs", `${kind}/prod-eu/1`), { "ecs:cluster": arn("ecs", "cluster/prod-eu") }];
    await only(functions, ...request);
    await only(functions, ...request, { ClusterPattern: "prod-*" });
    await only([], ...request, { ClusterPattern: "staging" });
  }
  await only([], "ecs:UpdateService", arn("ecs", "service/prod/api"));
});

test("parameters cannot be read directly, unless they are named as images", async () => {
  const resolvers = ["Trigger", "Sweeper", "BatchStep", "Repoint", "Request", "Operator", "CustomResource"];
  const [secret, image] = [arn("ssm", "parameter/db/password"), arn("ssm", "parameter/images/web")];
  const direct = { "aws:ViaAWSService": "false" };
  await only([], "ssm:GetParameters", secret, direct);
  await only([], "ssm:GetParameters", secret, direct, { ImageParameterPath: "/images/" });
  await only(resolvers, "ssm:GetParameters", image, direct, { ImageParameterPath: "/images/" });
  await only(resolvers, "ssm:GetParameters", image, { "aws:ViaAWSService": "true" });
});

test("only the repoint function has the rights of a template rollback, and they can be narrowed or turned off", async () => {
  const [template, toEc2] = [arn("ec2", "launch-template/lt-1"), { "iam:PassedToService": "ec2.amazonaws.com" }];
  const [web, admin] = ["web", "admin"].map((name) => `arn:aws:iam::${ACCOUNT}:role/${name}`);
  for (const request of [
    ["ec2:RunInstances", template, {}],
    ["ec2:RunInstances", INSTANCE, { "ec2:LaunchTemplate": template }],
    ["ec2:CreateLaunchTemplateVersion", template, {}],
    ["ec2:CreateTags", INSTANCE, { "ec2:CreateAction": "RunInstances" }],
    ["iam:PassRole", web, toEc2],
  ]) {
    await only(["Repoint"], ...request);
    await only([], ...request, { AllowTemplateRollback: "false" });
  }
  await only([], "ec2:RunInstances", INSTANCE, {});
  await only([], "ec2:CreateTags", INSTANCE, {});
  await only([], "iam:PassRole", web, { "iam:PassedToService": "lambda.amazonaws.com" });
  await only(["Repoint"], "iam:PassRole", web, toEc2, { InstanceRoleArns: [web] });
  await only([], "iam:PassRole", admin, toEc2, { InstanceRoleArns: [web] });
});

test("only the repoint function writes what it has seen, and it writes nothing else", async () => {
  const sources = arn("dynamodb", "table/changeover-SourceTable-X1");
  await only(["Repoint"], "dynamodb:PutItem", sources);
  assert.ok(!(await may(person("Reader", "Ci", "Operator"), "dynamodb:PutItem", sources)));
  assert.ok(!(await may(role("Repoint"), "dynamodb:PutItem", TABLE)));
});

test("the function that other stacks invoke cannot write a record or start an execution", async () => {
  assert.ok(await may(role("CustomResource"), "dynamodb:GetItem", TABLE));
  assert.ok(!(await may(role("CustomResource"), "dynamodb:PutItem", TABLE)));
  await only(["Trigger", "Sweeper", "BatchStep", "Request", "Operator"], "states:StartExecution", MACHINE);
  await only([], "dynamodb:GetItem", arn("dynamodb", "table/orders"));
});

const record = (kind) => ({ "dynamodb:LeadingKeys": [kind] });

test("a reader reads, CI also sends requests, and an operator also gives orders", async () => {
  const everyone = [person("Reader"), person("Reader", "Ci"), person("Reader", "Operator")];
  const who = (...request) => Promise.all(everyone.map((documents) => may(documents, ...request)));
  const invoke = (name) => who("lambda:InvokeFunction", arn("lambda", `function:changeover-${name}-X1`), tagsOf(`${name}Function`));
  assert.deepEqual(await who("dynamodb:Query", TABLE), [true, true, true]);
  assert.deepEqual(await invoke("Request"), [false, true, true]);
  assert.deepEqual(await invoke("Operator"), [false, false, true]);
  for (const name of FUNCTIONS.filter((name) => name !== "Request" && name !== "Operator")) {
    assert.deepEqual(await invoke(name), [false, false, false], name);
  }
});

test("nobody writes a record, starts an execution or changes a group with their own rights", async () => {
  const writes = ["PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem"];
  for (const request of [
    ...writes.flatMap((action) => ["rollout", "intent", "drain"].map((kind) => [`dynamodb:${action}`, TABLE, record(kind)])),
    ["states:StartExecution", MACHINE],
    ["states:SendTaskSuccess", "*"],
    ["autoscaling:CompleteLifecycleAction", GROUP, MANAGED],
    ["autoscaling:UpdateAutoScalingGroup", GROUP, MANAGED],
    ["ecs:StopTask", arn("ecs", "task/prod/1")],
    ["ssm:SendCommand", arn("ssm", "document/changeover-leave")],
  ]) {
    assert.ok(!(await may(person("Reader", "Ci", "Operator"), ...request)), request[0]);
  }
});

test("the function that serves CI writes no order", async () => {
  assert.ok(await may(role("Request"), "dynamodb:PutItem", TABLE, record("rollout")));
  assert.ok(!(await may(role("Request"), "dynamodb:PutItem", TABLE, record("intent"))));
  assert.ok(!(await may(role("Request"), "dynamodb:DeleteItem", TABLE, record("rollout"))));
  assert.ok(await may(role("Request"), "dynamodb:UpdateItem", TABLE, record("token")));
  assert.ok(!(await may(role("Request"), "dynamodb:UpdateItem", TABLE, record("intent"))));
});

test("an instance can signal for itself, and tag nothing else", async () => {
  const tag = (id, tags) =>
    may(person("Signal"), "ec2:CreateTags", arn("ec2", `instance/${id}`), {
      "ec2:SourceInstanceARN": INSTANCE,
      "ec2:InstanceID": id,
      "aws:TagKeys": Object.keys(tags),
      ...Object.fromEntries(Object.entries(tags).map(([key, value]) => [`aws:RequestTag/${key}`, value])),
    });
  assert.ok(await tag("i-1", { "changeover:signal": "ready" }));
  assert.ok(!(await tag("i-2", { "changeover:signal": "ready" })));
  assert.ok(!(await tag("i-1", { "changeover:signal": "ready", "changeover:set": "db" })));
  assert.ok(!(await tag("i-1", { Name: "web" })));
});
