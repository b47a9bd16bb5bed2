type Members = Record<string, unknown>;

const isMembers = (value: unknown): value is Members => typeof value === "object" && value !== null;
const isNoValue = (value: unknown): boolean => isMembers(value) && value.Ref === "AWS::NoValue";

/**
 * The template as it is for these parameters, without its conditions and rules. Left in, they would
 * compare constants, and every synthesis would warn of each. A token equals no literal.
 */
export function settleConditions(template: Members, parameters: Members): Members {
  const { Conditions, ...rest } = template;
  delete rest.Rules;

  const holds = (name: unknown): boolean => Boolean(evaluate((Conditions as Members)[String(name)]));

  function evaluate(expression: unknown): unknown {
    if (!isMembers(expression)) return expression;
    const [operator, operand] = Object.entries(expression)[0] ?? [];
    const values = Array.isArray(operand) ? operand.map(evaluate) : [];
    switch (operator) {
      case "Ref":
        return parameters[String(operand)];
      case "Fn::Equals":
        return values[0] === values[1];
      case "Fn::Not":
        return !values[0];
      default:
        throw new Error(`This library cannot evaluate the release's condition ${JSON.stringify(expression)}`);
    }
  }

  function settle(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(settle).filter((item) => !isNoValue(item));
    if (!isMembers(value)) return value;
    const { "Fn::If": choice, Condition, ...unconditional } = value;
    if (Array.isArray(choice)) return settle(choice[holds(choice[0]) ? 1 : 2]);
    // A policy statement's Condition is a map.
    if (typeof Condition === "string") return holds(Condition) ? settle(unconditional) : { Ref: "AWS::NoValue" };
    const members = Object.entries(value).map(([key, member]) => [key, settle(member)] as const);
    return Object.fromEntries(members.filter(([, member]) => !isNoValue(member)));
  }

  return settle(rest) as Members;
}
