AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: changeover drains and rolls the Auto Scaling groups that are tagged changeover:mode.

Parameters:
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  AlertEmail:
    Type: String
    Default: ""
    Description: An address to subscribe to the alert topic.
  AllowTemplateRollback:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Grants the rights that Auto Scaling asks of whoever points a group at a launch template.
  ProbeVpc:
    Type: String
    Default: ""
    Description: For check-tcp and check-http, the id of the VPC in which to run the probe function.
  ProbeSubnets:
    Type: CommaDelimitedList
    Default: ""
    Description: Subnets of that VPC.

Conditions:
  HasAlertEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasTemplateRollback: !Equals [!Ref AllowTemplateRollback, "true"]
  HasProbe: !Not [!Equals [!Ref ProbeVpc, ""]]

Globals:
  Function:
    CodeUri: ../functions
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Timeout: 120
    Environment:
      Variables:
        CHANGEOVER_TABLE: !Ref Table
        CHANGEOVER_HOOK_TOPIC: !Ref HookTopic
        CHANGEOVER_HOOK_ROLE: !GetAtt HookRole.Arn
        CHANGEOVER_ALERT_TOPIC: !Ref AlertTopic
        CHANGEOVER_TEMPLATE_ROLLBACK: !Ref AllowTemplateRollback
        # Spelt out, since the state machines themselves refer to the functions.
        CHANGEOVER_ROLLOUT_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-rollout
        CHANGEOVER_RETYPE_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retype
        CHANGEOVER_TIMER_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-timer

Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: kind, AttributeType: S }
        - { AttributeName: name, AttributeType: S }
      KeySchema:
        - { AttributeName: kind, KeyType: HASH }
        - { AttributeName: name, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: expires, Enabled: true }

  HookTopic:
    Type: AWS::SNS::Topic

  AlertTopic:
    Type: AWS::SNS::Topic

  AlertSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlertEmail
    Properties:
      TopicArn: !Ref AlertTopic
      Protocol: email
      Endpoint: !Ref AlertEmail

  HookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: autoscaling.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: publish
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - { Effect: Allow, Action: "sns:Publish", Resource: !Ref HookTopic }

  # Policies that several functions' roles share.

  RecordPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Keep records, raise alerts and wake a rollout.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: sns:Publish
            Resource: !Ref AlertTopic
          - Effect: Allow
            Action: states:SendTaskSuccess
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-rollout
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retype
          - Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:DescribeLifecycleHooks
              - ec2:DescribeInstances
              - ecs:ListClusters
              - ecs:ListContainerInstances
            Resource: "*"

  DrainPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Drain an instance and release it.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingInstances
              - ec2:DescribeInstanceTypes
              - ecs:DescribeContainerInstances
              - ecs:DescribeServices
              - ecs:DescribeTaskDefinition
              - ecs:DescribeTasks
              - ecs:GetTaskProtection
              - ecs:ListTasks
              - ssm:ListCommandInvocations
            Resource: "*"
          - Effect: Allow
            Action: [autoscaling:CompleteLifecycleAction, autoscaling:RecordLifecycleActionHeartbeat]
            Resource: "*"
            Condition: { "Null": { "autoscaling:ResourceTag/changeover:mode": "false" } }
          # Container instances and tasks do not carry their group's tags.
          - Effect: Allow
            Action: [ecs:StopTask, ecs:UpdateContainerInstancesState]
            Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:*
          - Effect: Allow
            Action: ssm:SendCommand
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/changeover-*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-timer

  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: See what a group would launch, and start a rollout's execution.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [autoscaling:DescribeWarmPool, ec2:DescribeLaunchTemplateVersions]
            Resource: "*"
          - Effect: Allow
            Action: states:StartExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-rollout
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retype

  WatchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Install and remove the hook, and see whether an execution still runs.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [autoscaling:PutLifecycleHook, autoscaling:DeleteLifecycleHook]
            Resource: "*"
            Condition: { "Null": { "autoscaling:ResourceTag/changeover:mode": "false" } }
          - Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt HookRole.Arn
          - Effect: Allow
            Action: states:DescribeExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-rollout:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-retype:*

  LifecycleHookFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: lifecycle-hook }
    Properties:
      Description: Starts a drain when a termination hook fires.
      Policies: [!Ref RecordPolicy, !Ref DrainPolicy]
      Events:
        Hook:
          Type: SNS
          Properties: { Topic: !Ref HookTopic }
        # A second way for the same news, and the only one for an owner's own hook.
        HookEvent:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]

  DrainEventsFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: drain-events }
    Properties:
      Description: Releases a draining instance when its tasks have stopped.
      Policies: [!Ref RecordPolicy, !Ref DrainPolicy]
      Events:
        HostChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ecs]
              detail-type: [ECS Container Instance State Change]
              detail: { status: [DRAINING] }
        SpotNotice:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning]

  TriggerFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: trigger }
    Properties:
      Description: Starts a rollout when a group's launch source changes.
      Policies: [!Ref RecordPolicy, !Ref LaunchPolicy, !Ref WatchPolicy]
      Events:
        GroupChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.autoscaling]
              detail-type: [AWS API Call via CloudTrail]
              detail: { eventName: [CreateAutoScalingGroup, UpdateAutoScalingGroup, CreateOrUpdateTags, DeleteTags] }
        TemplateChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [AWS API Call via CloudTrail]
              detail: { eventName: [CreateLaunchTemplateVersion, ModifyLaunchTemplate] }
        ImageChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ssm]
              detail-type: [Parameter Store Change]
              detail: { type: [String], operation: [Update, LabelParameterVersion] }
        SetChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.tag]
              detail-type: [Tag Change on Resource]
              detail: { service: [ec2], changed-tag-keys: ["changeover:instance-type", "changeover:set"] }
        ExecutionEnded:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                stateMachineArn: [!Ref RolloutMachine, !Ref RetypeMachine]
                status: [SUCCEEDED, FAILED, ABORTED, TIMED_OUT]

  SweeperFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: sweeper }
    Properties:
      Description: Installs hooks, sends heartbeats and makes up for lost events.
      Policies: [!Ref RecordPolicy, !Ref DrainPolicy, !Ref LaunchPolicy, !Ref WatchPolicy]
      # The next sweep is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EveryMinute:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }

  BatchStepFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: batch-step }
    Properties:
      Description: Runs the state machines' tasks.
      Policies:
        - !Ref RecordPolicy
        - !Ref DrainPolicy
        - !Ref LaunchPolicy
        - Statement:
            - Effect: Allow
              Action:
                - autoscaling:DescribeInstanceRefreshes
                - autoscaling:DescribeLaunchConfigurations
                - autoscaling:DescribeScalingActivities
                - cloudformation:DescribeStackResource
                - cloudwatch:DescribeAlarms
                - ec2:DescribeInstanceAttribute
                - ec2:DescribeInstanceTypeOfferings
                - ecs:ListServices
                - elasticloadbalancing:DescribeInstanceHealth
                - elasticloadbalancing:DescribeTargetHealth
              Resource: "*"
            - Effect: Allow
              Action:
                - autoscaling:EnterStandby
                - autoscaling:ExitStandby
                - autoscaling:ResumeProcesses
                - autoscaling:SetInstanceHealth
                - autoscaling:SuspendProcesses
                - autoscaling:TerminateInstanceInAutoScalingGroup
                - autoscaling:UpdateAutoScalingGroup
              Resource: "*"
              Condition: { "Null": { "autoscaling:ResourceTag/changeover:mode": "false" } }
            - Effect: Allow
              Action: [ec2:ModifyInstanceAttribute, ec2:StartInstances, ec2:StopInstances]
              Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
              Condition: { "Null": { "aws:ResourceTag/changeover:set": "false" } }
            - Effect: Allow
              Action: [ecs:DeleteAttributes, ecs:PutAttributes]
              Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/*
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:changeover-*
            - Effect: Allow
              Action: events:PutEvents
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
              Condition: { StringEquals: { "events:source": changeover } }
            - !If
              - HasTemplateRollback
              - Effect: Allow
                Action: [ec2:CreateLaunchTemplateVersion, ec2:RunInstances]
                Resource: "*"
              - !Ref AWS::NoValue

  ProbeFunction:
    Type: AWS::Serverless::Function
    Condition: HasProbe
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: probe }
    Properties:
      Description: Checks instances' ports from inside their VPC.
      FunctionName: !Sub changeover-probe-${ProbeVpc}
      Timeout: 9
      VpcConfig:
        SubnetIds: !Ref ProbeSubnets
        SecurityGroupIds: [!Ref ProbeSecurityGroup]

  ProbeSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: HasProbe
    Properties:
      GroupDescription: The changeover probe. Let it reach the ports that it checks.
      VpcId: !Ref ProbeVpc

  RolloutMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-rollout
      DefinitionUri: ../statemachine/rollout.asl.json
      DefinitionSubstitutions: { BatchStep: !GetAtt BatchStepFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt BatchStepFunction.Arn }]

  RetypeMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-retype
      DefinitionUri: ../statemachine/retype.asl.json
      DefinitionSubstitutions: { BatchStep: !GetAtt BatchStepFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt BatchStepFunction.Arn }]

  TimerMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-timer
      DefinitionUri: ../statemachine/timer.asl.json
      DefinitionSubstitutions: { DrainEvents: !GetAtt DrainEventsFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt DrainEventsFunction.Arn }]

Outputs:
  RolloutMachine: { Value: !Ref RolloutMachine }
  RetypeMachine: { Value: !Ref RetypeMachine }
  TimerMachine: { Value: !Ref TimerMachine }
  AlertTopic: { Value: !Ref AlertTopic }
  HookTopic: { Value: !Ref HookTopic }
  HookRole: { Value: !GetAtt HookRole.Arn }
  Table: { Value: !Ref Table }
  TemplateRollback: { Value: !Ref AllowTemplateRollback }
  ProbeSecurityGroup:
    Condition: HasProbe
    Value: !Ref ProbeSecurityGroup
