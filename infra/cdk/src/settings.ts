import { Token } from "aws-cdk-lib";

import { type Settings, WRITERS } from "./settings.generated";
import { type Count, refuse } from "./writers";

export type { Count, Settings };

const MOST_CHARACTERS = 256;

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
  const { soak, after } = settings;
  if (soak !== undefined && !soak.isUnresolved() && soak.toSeconds() > 0 && !after?.length) {
    return "soak has no group to wait for. Set after here, since soak belongs on the group that waits";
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
