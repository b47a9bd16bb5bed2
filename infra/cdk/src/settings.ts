import { Duration, Token, Tokenization } from "aws-cdk-lib";

/** A number of instances, or a whole percentage of desired capacity. */
export type Count = number | `${number}%`;

export const SUSPENDABLE = [
  "AZRebalance",
  "AlarmNotification",
  "HealthCheck",
  "InstanceRefresh",
  "ReplaceUnhealthy",
  "ScheduledActions",
] as const;

/** A group's settings. Each becomes a tag: `maxSurge` is `changeover:max-surge`. */
export interface Settings {
  /** `roll`: drain, and roll on change. `drain`: roll only when asked. @default "roll" */
  readonly mode?: "roll" | "drain" | "off";
  /** @default "rolling" */
  readonly strategy?: "rolling" | "blue-green" | "stateful";
  /** Most instances draining at once. @default "10%" */
  readonly batch?: Count;
  /** Extra instances in service. */
  readonly maxSurge?: Count;
  /** How far serving instances may fall below desired. @default 0 */
  readonly maxUnavailable?: Count;
  /** Fewest instances serving. */
  readonly minInService?: Count;
  /** Time between batches. */
  readonly pause?: Duration;
  /** Numbers of replaced instances at which to bake. */
  readonly checkpoints?: readonly Count[];
  /** Time to watch gates and alarms at each checkpoint and at the end. */
  readonly bake?: Duration;
  /** Wait for `changeover approve` at each checkpoint. */
  readonly approval?: boolean;
  /** Time for a new instance to pass the gates. @default 15 minutes */
  readonly readyTimeout?: Duration;
  /** Time for which a new instance must pass the gates before it counts as serving. */
  readonly warmup?: Duration;
  /** Time for which a service must run healthy on a new instance. @default 1 minute */
  readonly proveFor?: Duration;
  /** Longest time for the whole rollout. */
  readonly timeout?: Duration;
  /** New instances that may fail before the rollout does. @default 0 */
  readonly maxFailures?: number;
  /** @default "halt" */
  readonly onFailure?: "halt" | "pause" | "rollback";
  /** Names of CloudWatch alarms that fail the rollout. */
  readonly alarms?: readonly string[];
  /** Gate: this port accepts a connection. */
  readonly checkTcp?: number;
  /** Gate: the instance answers an HTTP request. The defaults are port 80 and `/`. */
  readonly checkHttp?: { readonly port?: number; readonly path?: string };
  /** Text that the port's greeting or the HTTP body must contain. */
  readonly checkReply?: string;
  /** Gate: this SSM document succeeds. Its name starts with `changeover-`. */
  readonly checkDocument?: string;
  /** Gate: this Lambda function passes the instance. Its name starts with `changeover-`. */
  readonly checkFunction?: string;
  /** Gate: the instance has tagged itself `changeover:signal=ready`. */
  readonly checkSignal?: boolean;
  /** SSM document to run before an instance is released. Its name starts with `changeover-`. */
  readonly drainDocument?: string;
  /** Scaling processes to suspend during a rollout. @default ["AZRebalance"] */
  readonly suspend?: readonly (typeof SUSPENDABLE)[number][];
  /** For an outdated instance that is protected from scale-in. @default "wait" */
  readonly protected?: "wait" | "skip" | "replace";
  /** For an outdated instance in standby. @default "skip" */
  readonly standby?: "wait" | "skip" | "replace";
  /** When terminations may start, such as `Mon-Fri 09:00-16:00 Europe/Paris`. */
  readonly window?: string;
  /** Mark outdated instances with an ECS attribute, so that a task moves only once. */
  readonly cordon?: boolean;
  /** Longest hold on a draining instance. @default 47 hours */
  readonly drainTimeout?: Duration;
  /** Time after which a slow drain or a blocked rollout raises an alert. @default 15 minutes */
  readonly alertAfter?: Duration;
  /** For tasks of no service. A duration is the wait before they are stopped. @default "wait" */
  readonly standaloneTasks?: "wait" | "stop" | Duration;
  /** Task families or groups that never hold an instance. `*` matches any text. */
  readonly ignoreTasks?: readonly string[];
  /** The ECS cluster's name. @default discovered */
  readonly cluster?: string;
  /** The name of the group's own lifecycle hook. @default one is installed */
  readonly hook?: string;
}

/** Checks a value, which from JavaScript or a context file can be anything, and writes it as a tag's. */
type Writer = (value: unknown) => string;

const DAY = 24 * 3600;
const MOST_CHARACTERS = 256;

function refuse(expected: string): never {
  throw new RangeError(`it must be ${expected}`);
}

const whole =
  (least: number, most = 2 ** 32 - 1): Writer =>
  (value) =>
    typeof value === "number" && (Token.isUnresolved(value) || (Number.isInteger(value) && value >= least && value <= most))
      ? Tokenization.stringifyNumber(value)
      : refuse(`a whole number from ${least} to ${most}`);

const count =
  (least: number): Writer =>
  (value) => {
    if (typeof value === "number") return whole(least)(value);
    const percent = typeof value === "string" ? /^\s*(\d+)\s*%\s*$/.exec(value)?.[1] : undefined;
    return Number(percent) >= least && Number(percent) <= 100
      ? `${Number(percent)}%`
      : refuse(`a number, or a whole percentage from ${least}% to 100%`);
  };

const duration =
  (least = 0, most = 365 * DAY): Writer =>
  (value) => {
    if (!(value instanceof Duration)) return refuse("a Duration");
    if (value.isUnresolved()) return value.formatTokenToNumber();
    const seconds = value.toSeconds({ integral: false });
    return Number.isInteger(seconds) && seconds >= least && seconds <= most
      ? `${seconds}s`
      : refuse(`whole seconds from ${least} to ${most}`);
  };

const oneOf =
  (...choices: readonly string[]): Writer =>
  (value) =>
    choices.find((choice) => choice === value) ?? refuse(`one of ${choices.join(", ")}`);

const text =
  (pattern: RegExp, expected: string): Writer =>
  (value) =>
    typeof value === "string" && (Token.isUnresolved(value) || pattern.test(value)) ? value : refuse(expected);

const list =
  (item: Writer, separator = " "): Writer =>
  (value) =>
    Array.isArray(value) ? value.map((each) => item(each)).join(separator) : refuse("a list");

const flag: Writer = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : refuse("true or false"));
const port = whole(1, 65535);
const document = text(/^changeover-[\w.-]*$/, "the name of a document that starts with changeover-");
const treatment = oneOf("wait", "skip", "replace");

const WRITERS: Record<keyof Settings, Writer> = {
  mode: oneOf("roll", "drain", "off"),
  strategy: oneOf("rolling", "blue-green", "stateful"),
  batch: count(1),
  maxSurge: count(0),
  maxUnavailable: count(0),
  minInService: count(0),
  pause: duration(),
  checkpoints: list(count(1)),
  bake: duration(),
  approval: flag,
  readyTimeout: duration(1),
  warmup: duration(),
  proveFor: duration(),
  timeout: duration(1),
  maxFailures: whole(0),
  onFailure: oneOf("halt", "pause", "rollback"),
  alarms: (value) => {
    const names = list(text(/^[^,]+$/, "a list of names without commas"), ",")(value);
    // Without a comma, a space would split one name into two.
    return names && `${names},`;
  },
  checkTcp: port,
  checkHttp: (value) => {
    if (typeof value !== "object" || value === null) return refuse("a port and a path");
    const check: { port?: unknown; path?: unknown } = value;
    return port(check.port ?? 80) + text(/^\/(?!\/)[!"$-[\]-~]*$/, "a path such as /healthz")(check.path ?? "/");
  },
  checkReply: text(/\S/, "some text"),
  checkDocument: document,
  checkFunction: text(/^changeover-[\w:-]*$/, "the name of a function that starts with changeover-"),
  checkSignal: flag,
  drainDocument: document,
  suspend: (value) => list(oneOf(...SUSPENDABLE))(value) || "none",
  protected: treatment,
  standby: treatment,
  window: text(/\S/, "a window such as Mon-Fri 09:00-16:00 Europe/Paris"),
  cordon: flag,
  drainTimeout: duration(0, 47.5 * 3600),
  alertAfter: duration(),
  standaloneTasks: (value) => (typeof value === "string" ? oneOf("wait", "stop") : duration())(value),
  ignoreTasks: list(text(/^[^\s,]+$/, "a list of patterns without spaces or commas")),
  cluster: text(/^([\w-]+|arn:[\w:/-]+)$/, "a cluster's name or ARN"),
  hook: text(/^[\w/-]+$/, "a hook's name"),
};

function isSetting(name: string): name is keyof Settings {
  return Object.hasOwn(WRITERS, name);
}

function write(name: string, value: unknown): string {
  if (!isSetting(name)) throw new Error(`changeover has no setting named ${name}`);
  try {
    const written = WRITERS[name](value);
    const fits = Token.isUnresolved(written) || written.length <= MOST_CHARACTERS;
    return fits ? written : refuse(`at most ${MOST_CHARACTERS} characters as a tag`);
  } catch (cause) {
    throw cause instanceof RangeError ? new Error(`changeover's ${name} is wrong: ${cause.message}`, { cause }) : cause;
  }
}

function contradiction(settings: Settings): string | undefined {
  const isZero = (value?: Count): boolean => value === 0 || value === "0%";
  const { maxSurge, maxUnavailable, minInService } = settings;
  const noneMayLeave = isZero(maxUnavailable) || minInService === "100%";
  if (settings.strategy === "stateful") {
    if (maxSurge !== undefined && !Token.isUnresolved(maxSurge) && !isZero(maxSurge)) {
      return "a stateful group never has an extra member. Remove maxSurge";
    }
    if (noneMayLeave) return "a stateful member leaves before its successor starts. Let one be unavailable";
  } else if (isZero(maxSurge) && (noneMayLeave || (maxUnavailable ?? minInService) === undefined)) {
    return "with no extra instance and none unavailable, nothing can be replaced. Raise maxSurge or maxUnavailable";
  }
  if (settings.checkReply !== undefined && (settings.checkTcp ?? settings.checkHttp) === undefined) {
    return "checkReply has no port to read from. Set checkTcp or checkHttp";
  }
  return undefined;
}

/** The tags that stand for these settings. Throws if changeover would refuse them. */
export function tagsFor(settings: Settings): Record<string, string> {
  const given = Object.entries<unknown>({ ...settings, mode: settings.mode ?? "roll" });
  const tags = given
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => [`changeover:${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`, write(name, value)] as const)
    .filter(([, value]) => value !== "");
  const problem = contradiction(settings);
  if (problem) throw new Error(`changeover's settings conflict: ${problem}`);
  return Object.fromEntries(tags);
}
