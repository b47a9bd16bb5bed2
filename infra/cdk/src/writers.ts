import { Duration, Token, Tokenization } from "aws-cdk-lib";

/** A number of instances, or a whole percentage of desired capacity. */
export type Count = number | `${number}%`;

/** The defaults are port 80 and `/`. */
export interface HttpCheck {
  readonly port?: number;
  readonly path?: string;
}

/** Checks a value, which from JavaScript or a context file can be anything, and writes it as a tag's. */
export type Writer = (value: unknown) => string;

const DAY = 24 * 3600;

export function refuse(expected: string): never {
  throw new RangeError(`it must be ${expected}`);
}

export const whole =
  (least: number, most = 2 ** 32 - 1): Writer =>
  (value) =>
    typeof value === "number" && (Token.isUnresolved(value) || (Number.isInteger(value) && value >= least && value <= most))
      ? Tokenization.stringifyNumber(value)
      : refuse(`a whole number from ${least} to ${most}`);

export const count =
  (least: number): Writer =>
  (value) => {
    if (typeof value === "number") return whole(least)(value);
    const percent = typeof value === "string" ? /^\s*(\d+)\s*%\s*$/.exec(value)?.[1] : undefined;
    return Number(percent) >= least && Number(percent) <= 100
      ? `${Number(percent)}%`
      : refuse(`a number, or a whole percentage from ${least}% to 100%`);
  };

export const duration =
  (least = 0, most = 365 * DAY): Writer =>
  (value) => {
    if (!(value instanceof Duration)) return refuse("a Duration");
    if (value.isUnresolved()) return value.formatTokenToNumber();
    const seconds = value.toSeconds({ integral: false });
    return Number.isInteger(seconds) && seconds >= least && seconds <= most
      ? `${seconds}s`
      : refuse(`whole seconds from ${least} to ${most}`);
  };

export const oneOf =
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

export const yesNo: Writer = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : refuse("true or false"));
export const counts = list(count(1));
export const drainLimit = duration(0, 47.5 * 3600);
export const waitOrStop: Writer = (value) => (typeof value === "string" ? oneOf("wait", "stop") : duration())(value);
export const port = whole(1, 65535);
export const someText = text(/\S/, "some text");
export const window = text(/\S/, "a window such as Mon-Fri 09:00-16:00 Europe/Paris");
export const documentName = text(/^changeover-[\w.-]*$/, "the name of a document that starts with changeover-");
export const functionName = text(/^changeover-[\w:-]*$/, "the name of a function that starts with changeover-");
export const clusterName = text(/^([\w-]+|arn:[\w:/-]+)$/, "a cluster's name or ARN");
export const hookName = text(/^[\w/-]+$/, "a hook's name");
export const patterns = list(text(/^[^\s,]+$/, "a list of patterns without spaces or commas"));

export const processes =
  (...choices: readonly string[]): Writer =>
  (value) =>
    list(oneOf(...choices))(value) || "none";

export const names: Writer = (value) => {
  const joined = list(text(/^[^,]+$/, "a list of names without commas"), ",")(value);
  // Without a comma, a space would split one name into two.
  return joined && `${joined},`;
};

export const portAndPath: Writer = (value) => {
  if (typeof value !== "object" || value === null) return refuse("a port and a path");
  const check: { port?: unknown; path?: unknown } = value;
  return port(check.port ?? 80) + text(/^\/(?!\/)[!"$-[\]-~]*$/, "a path such as /healthz")(check.path ?? "/");
};
