import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import cdk from "aws-cdk-lib";

import { tagsFor } from "../lib/index.js";

const { Duration } = cdk;

const EVERY_SETTING = {
  mode: ["drain", "drain"],
  strategy: ["blue-green", "blue-green"],
  batch: [" 25 %", "25%"],
  maxSurge: [2, "2"],
  maxUnavailable: [0, "0"],
  minInService: ["50%", "50%"],
  pause: [Duration.minutes(2), "120s"],
  checkpoints: [[1, "50%"], "1 50%"],
  bake: [Duration.millis(3000), "3s"],
  approval: [true, "yes"],
  readyTimeout: [Duration.hours(1), "3600s"],
  warmup: [Duration.seconds(0), "0s"],
  proveFor: [Duration.seconds(30), "30s"],
  timeout: [Duration.days(1), "86400s"],
  maxFailures: [1, "1"],
  onFailure: ["rollback", "rollback"],
  alarms: [["High CPU"], "High CPU,"],
  checkTcp: [22, "22"],
  checkHttp: [{ path: "/healthz" }, "80/healthz"],
  checkReply: ["OK", "OK"],
  checkDocument: ["changeover-check", "changeover-check"],
  checkFunction: ["changeover-check:live", "changeover-check:live"],
  checkSignal: [false, "no"],
  drainDocument: ["changeover-flush", "changeover-flush"],
  suspend: [[], "none"],
  protected: ["skip", "skip"],
  standby: ["replace", "replace"],
  window: ["Sat,Sun", "Sat,Sun"],
  after: [["staging", "canary eu"], "staging,canary eu,"],
  soak: [Duration.hours(1), "3600s"],
  maxAge: [Duration.days(14), "1209600s"],
  repairAfter: [Duration.minutes(10), "600s"],
  cordon: [true, "yes"],
  drainTimeout: [Duration.hours(2), "7200s"],
  alertAfter: [Duration.minutes(5), "300s"],
  standaloneTasks: [Duration.minutes(1), "60s"],
  ignoreTasks: [["logs-*", "service:metrics"], "logs-* service:metrics"],
  cluster: ["prod", "prod"],
  hook: ["own", "own"],
};

test("the settings are those of the manual, each written as it reads them", () => {
  const page = readFileSync(new URL("../../../docs/settings.md", import.meta.url), "utf8");
  const table = page.split("## All settings")[1].split("\n## ")[0];
  const documented = [...table.matchAll(/^\| `([a-z-]+)` \|/gm)].map(([, name]) => `changeover:${name}`);
  const tags = tagsFor(Object.fromEntries(Object.entries(EVERY_SETTING).map(([name, [value]]) => [name, value])));
  assert.deepEqual(Object.keys(tags).sort(), documented.sort());
  assert.deepEqual(Object.values(tags), Object.values(EVERY_SETTING).map(([, written]) => written));
});

test("no settings means rolling on change", () => {
  assert.deepEqual(tagsFor({ batch: undefined, alarms: [] }), { "changeover:mode": "roll" });
});

test("a value that is known only at deployment is passed on", () => {
  const stack = new cdk.Stack();
  const size = new cdk.CfnParameter(stack, "Size", { type: "Number" }).valueAsNumber;
  assert.deepEqual(stack.resolve(tagsFor({ batch: size })["changeover:batch"]), { Ref: "Size" });
});

for (const [settings, message] of [
  [{ bacth: 2 }, /no setting named bacth/],
  [{ batch: 0 }, /batch is wrong.*from 1/],
  [{ batch: "150%" }, /to 100%/],
  [{ maxSurge: 1.5 }, /whole number/],
  [{ pause: 300 }, /a Duration/],
  [{ bake: Duration.millis(1500) }, /whole seconds/],
  [{ drainTimeout: Duration.hours(48) }, /to 171000/],
  [{ checkDocument: "AWS-RunShellScript" }, /starts with changeover-/],
  [{ checkHttp: { path: "healthz" } }, /a path such as/],
  [{ suspend: ["Launch"] }, /one of AZRebalance/],
  [{ alarms: ["x".repeat(256)] }, /at most 256/],
  [{ maxSurge: 0 }, /nothing can be replaced/],
  [{ strategy: "stateful", maxSurge: 1 }, /never has an extra member/],
  [{ checkReply: "OK" }, /no port/],
  [{ soak: Duration.hours(1) }, /no group to wait for/],
  [{ maxAge: Duration.minutes(5) }, /maxAge is wrong.*from 3600/],
]) {
  test(`a mistake is refused: ${message.source}`, () => assert.throws(() => tagsFor(settings), message));
}
