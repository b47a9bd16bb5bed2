// changeover, and an ECS cluster that it rolls. Deploy again with `-c revision=2` to see it.

import { App, Stack, Validations } from "aws-cdk-lib";
import { AutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import * as ec2 from "aws-cdk-lib/aws-ec2";
import * as ecs from "aws-cdk-lib/aws-ecs";
import { ManagedPolicy, Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { AwsCustomResource, AwsCustomResourcePolicy, PhysicalResourceId } from "aws-cdk-lib/custom-resources";
import { AwsSolutionsChecks } from "cdk-nag";
import { Changeover } from "changeover-cdk";

const app = new App();
const platform = new Stack(app, "changeover");
const changeover = new Changeover(platform, "Changeover");
Validations.of(app).addPlugins(new AwsSolutionsChecks(app));

const stack = new Stack(app, "changeover-example");
const instanceType = new ec2.InstanceType("t3.small");

// Not every zone has every instance type. The pattern leaves out Local Zones.
const offerings = new AwsCustomResource(stack, "Zones", {
  onCreate: {
    service: "ec2",
    action: "DescribeInstanceTypeOfferings",
    parameters: {
      LocationType: "availability-zone",
      Filters: [
        { Name: "instance-type", Values: [instanceType.toString()] },
        { Name: "location", Values: [`${stack.region}?`] },
      ],
    },
    physicalResourceId: PhysicalResourceId.of("zones"),
  },
  policy: AwsCustomResourcePolicy.fromSdkCalls({ resources: AwsCustomResourcePolicy.ANY_RESOURCE }),
  installLatestAwsSdk: false,
});
const vpc = new ec2.Vpc(stack, "Vpc", {
  availabilityZones: ["0", "1"].map((index) => offerings.getResponseField(`InstanceTypeOfferings.${index}.Location`)),
  natGateways: 0,
  subnetConfiguration: [{ name: "public", subnetType: ec2.SubnetType.PUBLIC }],
});
const cluster = new ecs.Cluster(stack, "Cluster", { vpc });

const userData = ec2.UserData.forLinux();
userData.addCommands(
  `# revision ${String(app.node.tryGetContext("revision") ?? 1)}`,
  `echo ECS_CLUSTER=${cluster.clusterName} >> /etc/ecs/ecs.config`,
);
const launchTemplate = new ec2.LaunchTemplate(stack, "Launch", {
  instanceType,
  machineImage: ecs.EcsOptimizedImage.amazonLinux2023(),
  securityGroup: new ec2.SecurityGroup(stack, "Hosts", { vpc }),
  blockDevices: [{ deviceName: "/dev/xvda", volume: ec2.BlockDeviceVolume.ebs(30, { encrypted: true }) }],
  role: new Role(stack, "Host", {
    assumedBy: new ServicePrincipal("ec2.amazonaws.com"),
    managedPolicies: [ManagedPolicy.fromAwsManagedPolicyName("service-role/AmazonEC2ContainerServiceforEC2Role")],
  }),
  userData,
});
const group = new AutoScalingGroup(stack, "Group", { vpc, launchTemplate, minCapacity: 2, maxCapacity: 2 });

changeover.manage(group, { batch: "50%", wait: true });

// Ec2Service accepts only a cluster whose capacity CDK has added, with its own drain hook or provider.
const task = new ecs.CfnTaskDefinition(stack, "Task", {
  containerDefinitions: [{ name: "web", image: "public.ecr.aws/docker/library/nginx:stable", memory: 128 }],
});
const service = new ecs.CfnService(stack, "Web", {
  cluster: cluster.clusterArn,
  taskDefinition: task.ref,
  desiredCount: 4,
});
service.node.addDependency(group.node.findChild("ASG"));

Validations.of(stack).acknowledge(
  { id: "AwsSolutions-VPC7", reason: "Flow logs would cost more than the example." },
  { id: "AwsSolutions-ECS4", reason: "So would Container Insights." },
  { id: "AwsSolutions-ECS7", reason: "Nobody reads the example's container logs." },
  { id: "AwsSolutions-AS3", reason: "changeover reports what happens to the group." },
  { id: "AwsSolutions-IAM4", reason: "AWS keeps these policies in step with the ECS agent and with Lambda." },
  { id: "AwsSolutions-L1", reason: "CDK chooses the runtime of the function that lists the zones." },
  { id: "AwsSolutions-IAM5", reason: "DescribeInstanceTypeOfferings takes no resource." },
);
