// Reads the policies of a role, or a managed policy, out of a template.

import { readFileSync } from "node:fs";
import { parse } from "yaml";

export const ACCOUNT = "123456789012";
export const arn = (service, resource) => `arn:aws:${service}:us-east-1:${ACCOUNT}:${resource}`;

const tags = ["Ref", "Sub", "GetAtt", "If", "Not", "Equals", "Select", "Split"].flatMap((name) => {
  const [tag, key] = [`!${name}`, name === "Ref" ? name : `Fn::${name}`];
  return [
    { tag, resolve: (text) => ({ [key]: text }) },
    { tag, collection: "seq", resolve: (list) => ({ [key]: list.toJSON() }) },
  ];
});

const PSEUDO = {
  "AWS::AccountId": ACCOUNT,
  "AWS::Partition": "aws",
  "AWS::Region": "us-east-1",
  "AWS::StackId": arn("cloudformation", "stack/changeover/5d1c"),
  "AWS::StackName": "changeover",
  "AWS::URLSuffix": "amazonaws.com",
};

const ARNS = {
  "AWS::DynamoDB::Table": (name) => arn("dynamodb", `table/${name}`),
  "AWS::IAM::Role": (name) => `arn:aws:iam::${ACCOUNT}:role/${name}`,
  "AWS::Serverless::Function": (name) => arn("lambda", `function:${name}`),
  "AWS::SNS::Topic": (name) => arn("sns", name),
};

const load = (path) => parse(readFileSync(new URL(`../../${path}`, import.meta.url), "utf8"), { customTags: tags });

/** A function's tags, as the condition keys of a request to it. */
export function tagsOf(id) {
  const { Globals, Resources } = load("infra/template.yaml");
  const all = { ...Globals.Function.Tags, ...Resources[id].Properties.Tags };
  return Object.fromEntries(Object.entries(all).map(([key, value]) => [`aws:ResourceTag/${key}`, value]));
}

export function policies(path, id, parameters = {}) {
  const template = load(path);
  const lookUp = (name) => {
    const known = PSEUDO[name] ?? parameters[name] ?? template.Parameters[name]?.Default;
    const resource = name.replace(/\.Arn$/, "");
    return known ?? ARNS[template.Resources[resource].Type](`changeover-${resource}-X1`);
  };
  const functions = {
    Ref: (name) => (name === "AWS::NoValue" ? undefined : lookUp(name)),
    "Fn::GetAtt": lookUp,
    "Fn::Sub": (argument) => {
      const [text, own = {}] = [argument].flat();
      const value = (name) => (name in own ? resolve(own[name]) : lookUp(name));
      return text.replace(/\$\{(!?)(.+?)\}/g, (_, literal, name) => (literal ? `\${${name}}` : value(name)));
    },
    "Fn::Select": ([index, list]) => resolve(list)[index],
    "Fn::Split": ([separator, text]) => resolve(text).split(separator),
    "Fn::If": ([condition, yes, no]) => resolve(resolve(template.Conditions[condition]) ? yes : no),
    "Fn::Not": ([flag]) => !resolve(flag),
    "Fn::Equals": ([left, right]) => resolve(left) === resolve(right),
  };
  const resolve = (value) => {
    if (Array.isArray(value)) return value.map(resolve).filter((item) => item !== undefined);
    if (typeof value !== "object") return value;
    const entries = Object.entries(value);
    const call = functions[entries[0][0]];
    return call ? call(entries[0][1]) : Object.fromEntries(entries.map(([key, item]) => [key, resolve(item)]));
  };
  const document = (policy) => (policy.Ref ? template.Resources[policy.Ref].Properties.PolicyDocument : policy);
  const listed = template.Resources[id].Properties.Policies ?? [{ Ref: id }];
  return listed.map((policy) => ({ Version: "2012-10-17", ...resolve(document(policy)) }));
}
