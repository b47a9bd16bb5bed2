AWSTemplateFormatVersion: "2010-09-09"
Description: IAM policies for the people, pipelines and instances that use changeover. It attaches none of them.

Parameters:
  ChangeoverStack:
    Type: String
    Default: changeover
    Description: The name of changeover's stack in this account and region.

# Changing a policy's Description replaces the policy, and whoever has it attached keeps the old one.
Resources:
  Reader:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: changeover plan, status, why, history, wait and doctor.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:DescribeAutoScalingInstances
              - autoscaling:DescribeInstanceRefreshes
              - autoscaling:DescribeLaunchConfigurations
              - autoscaling:DescribeLifecycleHooks
              - autoscaling:DescribeScalingActivities
              - autoscaling:DescribeWarmPool
              - cloudformation:DescribeStackResource
              - cloudformation:DescribeStacks
              - cloudformation:GetTemplate
              - cloudtrail:DescribeTrails
              - cloudtrail:GetEventSelectors
              - cloudtrail:GetTrailStatus
              - cloudwatch:DescribeAlarmHistory
              - cloudwatch:DescribeAlarms
              - ec2:DescribeInstanceAttribute
              - ec2:DescribeInstances
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeLaunchTemplateVersions
              - ecs:DescribeContainerInstances
              - ecs:DescribeServices
              - ecs:DescribeTaskDefinition
              - ecs:DescribeTasks
              - ecs:GetTaskProtection
              - ecs:ListClusters
              - ecs:ListContainerInstances
              - ecs:ListServices
              - ecs:ListTasks
              - elasticloadbalancing:DescribeInstanceHealth
              - elasticloadbalancing:DescribeLoadBalancerAttributes
              - elasticloadbalancing:DescribeTargetGroupAttributes
              - elasticloadbalancing:DescribeTargetHealth
            Resource: "*"
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: !Sub arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${ChangeoverStack}-Table-*
          - Effect: Allow
            Action: lambda:GetFunctionConfiguration
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:changeover-*
          - Effect: Allow
            Action: ssm:DescribeDocument
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/changeover-*
          # EC2 resolves an image's alias with the caller's rights.
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:*:parameter/*
            Condition: { Bool: { "aws:ViaAWSService": "true" } }
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*

  Ci:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With the reader's policy, changeover roll, retry and rollback of a rollout that has ended.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*
            Condition: { StringEquals: { "aws:ResourceTag/changeover:serves": ci } }

  Operator:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With the reader's policy, every changeover command.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*
            Condition: { StringEquals: { "aws:ResourceTag/changeover:serves": [ci, operator] } }
          - Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              "ForAllValues:StringEquals": { "aws:TagKeys": ["changeover:instance-type", "changeover:signal"] }
              "Null": { "aws:TagKeys": "false" }

  Signal:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: For an instance profile. The instance may set changeover:signal on itself, and nothing else.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition:
              ArnEquals:
                ec2:SourceInstanceARN: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/${!ec2:InstanceID}
              StringEquals: { "aws:RequestTag/changeover:signal": [ready, failed] }
              "ForAllValues:StringEquals": { "aws:TagKeys": ["changeover:signal"] }

Outputs:
  Reader: { Value: !Ref Reader }
  Ci: { Value: !Ref Ci }
  Operator: { Value: !Ref Operator }
  Signal: { Value: !Ref Signal }
