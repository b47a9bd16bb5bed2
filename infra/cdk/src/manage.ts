import { Annotations, Aspects, CustomResource, Duration, Lazy, Stack, Token } from "aws-cdk-lib";
import { AutoScalingGroup, CfnAutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { Construct } from "constructs";

import { Settings, tagsFor } from "./settings";

export type Group = AutoScalingGroup | CfnAutoScalingGroup;

export interface ManageOptions extends Settings {
  /** Makes the deployment wait for the rollout, and fail if that fails. @default false */
  readonly wait?: boolean;
  /** Fails the deployment if a sound rollout outlasts CloudFormation's hour, which reverses it. @default false */
  readonly failOnTimeout?: boolean;
}

/** A changeover stack, in this app or elsewhere in the account and region. */
export abstract class ChangeoverBase extends Construct {
  protected abstract readonly serviceToken: string;

  /** Opts a group in. */
  manage(group: Group, options: ManageOptions = {}): void {
    const { wait, failOnTimeout, ...settings } = options;
    const resource = group instanceof CfnAutoScalingGroup ? group : group.node.defaultChild;
    if (!(resource instanceof CfnAutoScalingGroup)) {
      throw new Error("changeover cannot tag an imported group. Tag it where it is defined");
    }
    if (wait && (settings.mode ?? "roll") !== "roll") {
      throw new Error(`${group.node.path} has no rollout to wait for unless its mode is roll`);
    }
    for (const [key, value] of Object.entries(tagsFor(settings))) {
      resource.tags.setTag(key, value, undefined, false);
    }
    // So that deleting the stack drains the group before changeover goes.
    if (Stack.of(group) === Stack.of(this)) resource.node.addDependency(this);
    // An aspect, since the hook is added when the group joins a cluster, which may be later.
    Aspects.of(resource).add({ visit: (node) => node === resource && warnOfConflicts(group, resource) });
    if (wait) {
      new CustomResource(group, "ChangeoverRollout", {
        serviceToken: this.serviceToken,
        serviceTimeout: Duration.hours(1),
        resourceType: "Custom::ChangeoverRollout",
        properties: {
          Group: resource.ref,
          Version: Lazy.uncachedString({ produce: () => launchSource(resource) }),
          FailOnTimeout: failOnTimeout,
        },
      });
    }
  }
}

/** Text that changes whenever the group is pointed at something else. */
function launchSource(group: CfnAutoScalingGroup): string {
  const { launchConfigurationName, launchTemplate, mixedInstancesPolicy } = group;
  return Token.asString(Stack.of(group).toJsonString({ launchConfigurationName, launchTemplate, mixedInstancesPolicy }));
}

function warnOfConflicts(group: Group, resource: CfnAutoScalingGroup): void {
  if (group.node.tryFindChild("DrainECSHook")) {
    Annotations.of(group).addWarningV2(
      "changeover:drainHook",
      "CDK's drain hook will hold this group's instances as well as changeover's. " +
        "Set taskDrainTime to Duration.seconds(0), or add the group through an AsgCapacityProvider.",
    );
  }
  // CDK gives every group a policy for scheduled actions, which replaces nothing.
  const policy = resource.cfnOptions.updatePolicy ?? {};
  const replaces = Object.entries(policy).some(([kind, value]) => value && kind !== "autoScalingScheduledAction");
  if (replaces) {
    Annotations.of(group).addWarningV2(
      "changeover:updatePolicy",
      "This group's UpdatePolicy has CloudFormation replace the instances before changeover can, and " +
        "without its checks. Remove updatePolicy; with cluster.addCapacity, define the group yourself.",
    );
  }
}
