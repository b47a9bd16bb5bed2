// Generated from crates/core/src/policy/settings.rs by `cargo run --bin generate`.

import { Duration } from "aws-cdk-lib";

import * as write from "./writers";

/** A group's settings. Each becomes a tag: `maxSurge` is `changeover:max-surge`. `mode` defaults to `roll`. */
export interface Settings {
  /** `roll`: drain, and roll on change. `drain`: drain, and roll only when asked. `off`: abort, restore the group, finish the drains and remove the hook. */
  readonly mode?: "roll" | "drain" | "off";
  /** `rolling`: a few at a time. `blue-green`: all new instances first, the old kept until the bake ends. `stateful`: a member is gone before its successor starts. @default rolling */
  readonly strategy?: "rolling" | "blue-green" | "stateful";
  /** Most instances draining at once. Rounds up. Blue-green defaults to 100%, stateful to 1. @default 10% */
  readonly batch?: write.Count;
  /** Extra instances in service. Rounds up. Defaults to `batch` less the instances that may be unavailable; for blue-green, to 100%. Unless it is set, a rollout may borrow one more `batch` where tasks lack room. */
  readonly maxSurge?: write.Count;
  /** How far serving instances may fall below desired. Rounds down. Stateful defaults to 1. @default 0 */
  readonly maxUnavailable?: write.Count;
  /** Fewest instances serving, at most desired. Rounds up. With `max-unavailable`, the higher floor wins. */
  readonly minInService?: write.Count;
  /** Time between batches. @default 0s */
  readonly pause?: Duration;
  /** Numbers of replaced instances at which to bake, such as `1 25% 50%`. */
  readonly checkpoints?: readonly write.Count[];
  /** Time to watch gates and alarms at each checkpoint and at the end. @default 0s */
  readonly bake?: Duration;
  /** Wait for `changeover approve` at each checkpoint, or after the first instance if there is none. @default no */
  readonly approval?: boolean;
  /** Time for a new instance to pass the gates, from its launch or from the first failed launch. @default 15m */
  readonly readyTimeout?: Duration;
  /** Time for which a new instance must pass the gates before it counts as serving. @default 0s */
  readonly warmup?: Duration;
  /** Time for which an ECS service must run healthy on a new instance before an old one that ran it is terminated. @default 1m */
  readonly proveFor?: Duration;
  /** Longest time for the whole rollout. */
  readonly timeout?: Duration;
  /** New instances that may fail, and be replaced, before the rollout fails. @default 0 */
  readonly maxFailures?: number;
  /** `rollback`: return to the last good launch source. `halt`: stop and restore the group. `pause`: wait for a person. Where there is no way back, the default halts, and an explicit `rollback` is refused. @default rollback */
  readonly onFailure?: "halt" | "pause" | "rollback";
  /** CloudWatch alarms that fail the rollout. */
  readonly alarms?: readonly string[];
  /** Gate: this port of the instance accepts a connection. */
  readonly checkTcp?: number;
  /** Gate: the instance answers an HTTP request, such as `8080/healthz`. */
  readonly checkHttp?: write.HttpCheck;
  /** Text that the port's greeting or the HTTP body must contain. */
  readonly checkReply?: string;
  /** Gate: this SSM document succeeds on the instance. Its name starts with `changeover-`. */
  readonly checkDocument?: string;
  /** Gate: this Lambda function passes the instance. Its name starts with `changeover-`. */
  readonly checkFunction?: string;
  /** Gate: the instance has tagged itself `changeover:signal=ready`. @default no */
  readonly checkSignal?: boolean;
  /** SSM document to run on an instance before it is released. A rollout runs it before terminating, and fails if it fails. Its name starts with `changeover-`. */
  readonly drainDocument?: string;
  /** Scaling processes to suspend during a rollout, or `none`. @default AZRebalance */
  readonly suspend?: readonly ("AZRebalance" | "AlarmNotification" | "HealthCheck" | "InstanceRefresh" | "ReplaceUnhealthy" | "ScheduledActions")[];
  /** `wait` for, `skip` or `replace` an outdated instance that its owner protects from scale-in. @default wait */
  readonly protected?: "wait" | "skip" | "replace";
  /** `wait` for, `skip` or `replace` an outdated instance in standby. @default skip */
  readonly standby?: "wait" | "skip" | "replace";
  /** When terminations may start, such as `Mon-Fri 09:00-16:00 Europe/Paris`. */
  readonly window?: string;
  /** Groups that get a change first. A rollout that a change starts waits for them, and `roll` does not. */
  readonly after?: readonly string[];
  /** Time for which those groups must then run clean. @default 0s */
  readonly soak?: Duration;
  /** Replace instances that are older than this. At least 1h. */
  readonly maxAge?: Duration;
  /** Replace a container instance that has been disconnected, impaired or not joined for this long. At least 5m. */
  readonly repairAfter?: Duration;
  /** Mark outdated instances with an ECS attribute, so that a task moves only once. @default no */
  readonly cordon?: boolean;
  /** Longest hold on a draining instance, after which its tasks are stopped. At most 47h 30m. @default 47h */
  readonly drainTimeout?: Duration;
  /** Time after which a slow drain or a blocked rollout raises an alert. @default 15m */
  readonly alertAfter?: Duration;
  /** For tasks of no service: `wait`, `stop`, or a duration to wait before stopping them. @default wait */
  readonly standaloneTasks?: "wait" | "stop" | Duration;
  /** Task families or groups that never hold an instance. `*` matches any text. */
  readonly ignoreTasks?: readonly string[];
  /** The ECS cluster. It is discovered if not named. */
  readonly cluster?: string;
  /** The group's own lifecycle hook to use. One is installed if none is named. */
  readonly hook?: string;
}

export const WRITERS: Record<keyof Settings, write.Writer> = {
  mode: write.oneOf("roll", "drain", "off"),
  strategy: write.oneOf("rolling", "blue-green", "stateful"),
  batch: write.count(1),
  maxSurge: write.count(0),
  maxUnavailable: write.count(0),
  minInService: write.count(0),
  pause: write.duration(),
  checkpoints: write.counts,
  bake: write.duration(),
  approval: write.yesNo,
  readyTimeout: write.duration(1),
  warmup: write.duration(),
  proveFor: write.duration(),
  timeout: write.duration(1),
  maxFailures: write.whole(0),
  onFailure: write.oneOf("halt", "pause", "rollback"),
  alarms: write.names,
  checkTcp: write.port,
  checkHttp: write.portAndPath,
  checkReply: write.someText,
  checkDocument: write.documentName,
  checkFunction: write.functionName,
  checkSignal: write.yesNo,
  drainDocument: write.documentName,
  suspend: write.processes("AZRebalance", "AlarmNotification", "HealthCheck", "InstanceRefresh", "ReplaceUnhealthy", "ScheduledActions"),
  protected: write.oneOf("wait", "skip", "replace"),
  standby: write.oneOf("wait", "skip", "replace"),
  window: write.window,
  after: write.names,
  soak: write.duration(),
  maxAge: write.duration(3600),
  repairAfter: write.duration(300),
  cordon: write.yesNo,
  drainTimeout: write.drainLimit,
  alertAfter: write.duration(),
  standaloneTasks: write.waitOrStop,
  ignoreTasks: write.patterns,
  cluster: write.clusterName,
  hook: write.hookName,
};
