AWSTemplateFormatVersion: "2010-09-09"
Description: An ECS cluster that changeover rolls. Deploy again with another Revision to see it.

Parameters:
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: >-
      Subnets from which instances can reach ECS and a public registry, in zones that have t3.small. List those with
      aws ec2 describe-instance-type-offerings --location-type availability-zone --filters Name=instance-type,Values=t3.small
  Revision:
    Type: Number
    Default: 1
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ecs/optimized-ami/amazon-linux-2023/recommended/image_id
  ChangeoverStack:
    Type: String
    Default: changeover

Resources:
  Cluster:
    Type: AWS::ECS::Cluster

  HostRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Action: "sts:AssumeRole", Principal: { Service: ec2.amazonaws.com } }
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEC2ContainerServiceforEC2Role

  HostProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref HostRole]

  Launch:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: !Ref Image
        InstanceType: t3.small
        IamInstanceProfile: { Arn: !GetAtt HostProfile.Arn }
        UserData:
          Fn::Base64: !Sub |
            #!/bin/sh
            # revision ${Revision}
            echo ECS_CLUSTER=${Cluster} >> /etc/ecs/ecs.config

  # No UpdatePolicy: the tags hand the replacing to changeover.
  Hosts:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      MinSize: "2"
      MaxSize: "2"
      VPCZoneIdentifier: !Ref Subnets
      LaunchTemplate:
        LaunchTemplateId: !Ref Launch
        Version: !GetAtt Launch.LatestVersionNumber
      Tags:
        - { Key: "changeover:mode", Value: roll, PropagateAtLaunch: false }
        - { Key: "changeover:batch", Value: 50%, PropagateAtLaunch: false }

  # Makes the deployment wait for the rollout, and fail if that fails.
  Rollout:
    Type: Custom::ChangeoverRollout
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ChangeoverStack}-ServiceToken
      Group: !Ref Hosts
      Version: !GetAtt Launch.LatestVersionNumber

  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      ContainerDefinitions:
        - { Name: web, Image: "public.ecr.aws/docker/library/nginx:stable", Memory: 128 }

  Service:
    Type: AWS::ECS::Service
    DependsOn: Hosts
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref Task
      DesiredCount: 4

Outputs:
  Group: { Value: !Ref Hosts }
  Cluster: { Value: !Ref Cluster }
  Service: { Value: !GetAtt Service.Name }
