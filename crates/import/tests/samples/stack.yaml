AWSTemplateFormatVersion: 2010-09-09
Parameters:
  Batch:
    Type: Number
    Default: 2
  Minutes:
    Type: Number
    Default: 10
  Stage:
    Type: String
    Default: prod
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
Mappings:
  Sizes:
    prod:
      Floor: 4
Resources:
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        UserData: !Base64
          Fn::Sub: |
            #!/bin/bash
            /opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Web
  Errors:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "Worker errors ${Stage}"
  Web:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AvailabilityZones: !GetAZs ""
      LaunchTemplate:
        Version: !GetAtt Template.LatestVersionNumber
    UpdatePolicy:
      AutoScalingRollingUpdate:
        MaxBatchSize: !Ref Batch
        MinInstancesInService: !FindInMap [Sizes, !Ref Stage, Floor]
        PauseTime: !Sub PT${Minutes}M
        WaitOnResourceSignals: !If [IsProd, true, !Ref "AWS::NoValue"]
        MinSuccessfulInstancesPercent: 80
        SuspendProcesses: [HealthCheck, AZRebalance]
  Workers:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      DefaultInstanceWarmup: 120
    UpdatePolicy:
      AutoScalingInstanceRefresh:
        Strategy: Rolling
        Preferences:
          AlarmSpecification:
            Alarms:
              - !Ref Errors
  Batchers:
    Type: AWS::AutoScaling::AutoScalingGroup
