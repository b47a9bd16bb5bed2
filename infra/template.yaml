AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: changeover drains and rolls the Auto Scaling groups that are tagged changeover:mode.

Metadata:
  # ProbeSubnets is empty by default, and the linter does not see that it is then unused.
  cfn-lint: { config: { ignore_checks: [W1030] } }

Parameters:
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  AlertEmail:
    Type: String
    Default: ""
    Description: An address to subscribe to the alert topic.
  AllowSets:
    Type: String
    Default: "false"
    AllowedValues: ["false", "true"]
    Description: Lets changeover stop, retype and start instances that are tagged changeover:set. Whoever may tag an instance can then have that done.
  AllowTemplateRollback:
    Type: String
    Default: "true"
    AllowedValues: ["false", "true"]
    Description: Lets the repoint function roll a group back to a launch template. Without it, a failed rollout of a template halts.
  Alarms:
    Type: String
    Default: "true"
    AllowedValues: ["false", "true"]
    Description: Creates the alarms that tell the alert topic when changeover itself is failing or silent.
  ClusterPattern:
    Type: String
    Default: "*"
    AllowedPattern: "[A-Za-z0-9_*?-]+"
    Description: The ECS clusters in which changeover may drain instances and stop tasks, such as prod-*.
  ImageParameterPath:
    Type: String
    Default: ""
    AllowedPattern: "(/[A-Za-z0-9_./-]+)?"
    Description: The start of the names of SSM parameters that hold image ids, such as /images/, which changeover may read directly.
  InstanceRoleArns:
    Type: CommaDelimitedList
    Default: "*"
    AllowedPattern: '\*|arn:[a-z-]+:iam::[0-9]{12}:role/[\w+=.@/*?-]+'
    Description: The roles that your launch templates give their instances. A rollback may pass only these to EC2.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: The ARN of a policy to set as the permissions boundary of every role.
  ProbeVpc:
    Type: String
    Default: ""
    Description: For check-tcp and check-http, the id of the VPC in which to run the probe function.
  ProbeSubnets:
    Type: CommaDelimitedList
    Default: ""
    Description: Subnets of that VPC.

Rules:
  ProbeHasSubnets:
    RuleCondition: !Not [!Equals [!Ref ProbeVpc, ""]]
    Assertions:
      - Assert: !Not [{ "Fn::Contains": [!Ref ProbeSubnets, ""] }]
        AssertDescription: ProbeVpc needs ProbeSubnets.

Conditions:
  HasAlarms: !Equals [!Ref Alarms, "true"]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasImageParameters: !Not [!Equals [!Ref ImageParameterPath, ""]]
  HasAlertEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasTemplateRollback: !Equals [!Ref AllowTemplateRollback, "true"]
  HasSets: !Equals [!Ref AllowSets, "true"]
  HasProbe: !Not [!Equals [!Ref ProbeVpc, ""]]

Globals:
  Function:
    CodeUri: ../functions
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Timeout: 120
    PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
    LoggingConfig: { LogGroup: !Ref Logs }
    # Keeps check-function from naming one of these, whatever the stack is called.
    Tags: { "changeover:part": handler }
    Environment:
      Variables:
        CHANGEOVER_TABLE: !Ref Table
        CHANGEOVER_HOOK_TOPIC: !Ref HookTopic
        CHANGEOVER_HOOK_ROLE: !GetAtt HookRole.Arn
        CHANGEOVER_ALERT_TOPIC: !Ref AlertTopic
        CHANGEOVER_LOGS: !Ref Logs
        CHANGEOVER_SETS: !Ref AllowSets
        CHANGEOVER_TEMPLATE_ROLLBACK: !Ref AllowTemplateRollback
        # Spelt out, since the state machines themselves refer to the functions.
        CHANGEOVER_ROLLOUT_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-rollout
        CHANGEOVER_RETYPE_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retype
        CHANGEOVER_TIMER_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-timer
        CHANGEOVER_WAIT_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-wait
        CHANGEOVER_REMOVAL_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-removal
        # A rule's name has 64 characters at most, so it takes the stack's id and not its name.
        CHANGEOVER_TASK_RULE: !Sub ["changeover-stops-${Id}", { Id: !Select [2, !Split ["/", !Ref AWS::StackId]] }]

Resources:
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # Events that a function failed on three times.
  FailedEvents:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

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

  # What the repoint function has seen each group use. No other role may write it.
  SourceTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: kind, AttributeType: S }
        - { AttributeName: name, AttributeType: S }
      KeySchema:
        - { AttributeName: kind, KeyType: HASH }
        - { AttributeName: name, KeyType: RANGE }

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
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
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
            Action: [dynamodb:GetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: sns:Publish
            Resource: !Ref AlertTopic
          # IAM lists no resource type for this action. The task token is what grants it.
          - Effect: Allow
            Action: states:SendTaskSuccess
            Resource: "*"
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
              - ecs:DescribeCapacityProviders
              - ecs:DescribeContainerInstances
              - ecs:DescribeServices
              - ecs:DescribeTaskDefinition
              - ecs:DescribeTasks
              - ecs:GetTaskProtection
              - ecs:ListTasks
              - ssm:ListCommandInvocations
            Resource: "*"
          # A hook stays when its group loses the tag, and must still be answered. IAM cannot tell one hook from another.
          - Effect: Allow
            Action: [autoscaling:CompleteLifecycleAction, autoscaling:RecordLifecycleActionHeartbeat]
            Resource: "*"
          # Container instances and tasks do not carry their group's tags.
          - Effect: Allow
            Action: [ecs:StopTask, ecs:UpdateContainerInstancesState]
            Resource:
              - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/*
              - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
            Condition:
              ArnLikeIfExists:
                ecs:cluster: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterPattern}
          - Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:document/changeover-*
          # An instance need not carry its group's tags, but it always carries the group's name.
          - Effect: Allow
            Action: ssm:SendCommand
            Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
            Condition: { "Null": { "ssm:resourceTag/aws:autoscaling:groupName": "false" } }
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-timer
          - Effect: Allow
            Action: events:EnableRule
            Resource: !Sub
              - arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/changeover-stops-${Id}
              - Id: !Select [2, !Split ["/", !Ref AWS::StackId]]

  TargetPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: See what a group would launch.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [autoscaling:DescribeLaunchConfigurations, autoscaling:DescribeWarmPool, ec2:DescribeLaunchTemplateVersions]
            Resource: "*"
          # EC2 resolves an image's alias with the caller's rights. The role cannot read these itself.
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:*:parameter/*
            Condition: { Bool: { "aws:ViaAWSService": "true" } }
          - Effect: Allow
            Action: ssm:GetParameters
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
              - !If
                - HasImageParameters
                - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${ImageParameterPath}*
                - !Ref AWS::NoValue

  StartPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Start a rollout's execution.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-rollout
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-retype

  RepointPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Call the repoint function.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt RepointFunction.Arn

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

  # New code reaches this function first, and the others only once it has answered StartCheck.
  StartCheckFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Tells CloudFormation that the binary starts.
      Handler: start-check
      AutoPublishAlias: checked
      VersionDeletionPolicy: Delete

  # If this times out, the binaries cannot start. Give sam build and sam deploy the same Architecture.
  StartCheck:
    Type: Custom::ChangeoverStartCheck
    # It holds nothing, and a binary that cannot start could not answer the rollback's Delete.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      ServiceToken: !GetAtt StartCheckFunction.Arn
      ServiceTimeout: 120
      # A change of either has the check made again.
      Code: !Ref StartCheckFunction.Version
      Architecture: !Ref Architecture

  LifecycleHookFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Starts a drain when a termination hook fires.
      Handler: lifecycle-hook
      Policies: [!Ref RecordPolicy, !Ref DrainPolicy]
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: { Type: SQS, Destination: !GetAtt FailedEvents.Arn }
      Events:
        Hook:
          Type: SNS
          Properties: { Topic: !Ref HookTopic }
        # A second way for the same news, and the only one for an owner's own hook.
        HookEvent:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]

  DrainEventsFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Releases a draining instance when its tasks have stopped.
      Handler: drain-events
      Policies: [!Ref RecordPolicy, !Ref DrainPolicy]
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: { Type: SQS, Destination: !GetAtt FailedEvents.Arn }
      Events:
        HostChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.ecs]
              detail-type: [ECS Container Instance State Change]
              detail: { status: [DRAINING], agentConnected: [false] }
        # It matches every task in the account, so the functions enable it only while an instance drains.
        TaskStopped:
          Type: EventBridgeRule
          Properties:
            RuleName: !Sub ["changeover-stops-${Id}", { Id: !Select [2, !Split ["/", !Ref AWS::StackId]] }]
            State: DISABLED
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.ecs]
              detail-type: [ECS Task State Change]
              detail: { lastStatus: [STOPPED], containerInstanceArn: [{ exists: true }] }
        SpotNotice:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning]

  TriggerFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Starts a rollout when a group's launch source changes.
      Handler: trigger
      Environment: { Variables: { CHANGEOVER_REPOINT_FUNCTION: !Ref RepointFunction } }
      Policies: [!Ref RecordPolicy, !Ref TargetPolicy, !Ref StartPolicy, !Ref RepointPolicy, !Ref WatchPolicy]
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: { Type: SQS, Destination: !GetAtt FailedEvents.Arn }
      Events:
        GroupChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.autoscaling]
              detail-type: [AWS API Call via CloudTrail]
              detail:
                eventName: [CreateAutoScalingGroup, UpdateAutoScalingGroup, SetDesiredCapacity, CreateOrUpdateTags, DeleteTags]
        TemplateChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.ec2]
              detail-type: [AWS API Call via CloudTrail]
              detail: { eventName: [CreateLaunchTemplateVersion, ModifyLaunchTemplate] }
        ImageChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.ssm]
              detail-type: [Parameter Store Change]
              detail: { type: [String], operation: [Update, LabelParameterVersion] }
        SetChanged:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.tag]
              detail-type: [Tag Change on Resource]
              detail: { service: [ec2], changed-tag-keys: ["changeover:instance-type", "changeover:set"] }
        ExecutionEnded:
          Type: EventBridgeRule
          Properties:
            Pattern:
              account: [!Ref AWS::AccountId]
              region: [!Ref AWS::Region]
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                stateMachineArn: [!Ref RolloutMachine, !Ref RetypeMachine]
                status: [SUCCEEDED, FAILED, ABORTED, TIMED_OUT]

  SweeperFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Installs hooks, sends heartbeats and makes up for lost events.
      Handler: sweeper
      Environment: { Variables: { CHANGEOVER_REPOINT_FUNCTION: !Ref RepointFunction } }
      Policies:
        - !Ref RecordPolicy
        - !Ref DrainPolicy
        - !Ref TargetPolicy
        - !Ref StartPolicy
        - !Ref RepointPolicy
        - !Ref WatchPolicy
        - Statement:
            - Effect: Allow
              Action: events:DisableRule
              Resource: !Sub
                - arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/changeover-stops-${Id}
                - Id: !Select [2, !Split ["/", !Ref AWS::StackId]]
            # Auto Scaling pauses simple scaling while a hook holds an instance.
            - Effect: Allow
              Action: [autoscaling:DescribePolicies, cloudwatch:DescribeAlarms]
              Resource: "*"
            - Effect: Allow
              Action: autoscaling:ExecutePolicy
              Resource: "*"
              Condition: { "Null": { "autoscaling:ResourceTag/changeover:mode": "false" } }
      # The next sweep is the retry.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EveryMinute:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }

  BatchStepFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Runs the state machines' tasks.
      Handler: batch-step
      Environment: { Variables: { CHANGEOVER_REPOINT_FUNCTION: !Ref RepointFunction } }
      Policies:
        - !Ref RecordPolicy
        - !Ref DrainPolicy
        - !Ref TargetPolicy
        - !Ref StartPolicy
        - !Ref RepointPolicy
        - Statement:
            - Effect: Allow
              Action:
                - autoscaling:DescribeInstanceRefreshes
                - autoscaling:DescribePolicies
                - autoscaling:DescribeScalingActivities
                - cloudformation:DescribeStackResource
                - cloudwatch:DescribeAlarmHistory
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
            - !If
              - HasSets
              - Effect: Allow
                Action: ec2:ModifyInstanceAttribute
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  # A call sets one attribute, so it must be the type. The others include the user data, which is code.
                  "Null": { "aws:ResourceTag/changeover:set": "false", "ec2:Attribute/InstanceType": "false" }
              - !Ref AWS::NoValue
            - !If
              - HasSets
              - Effect: Allow
                Action: [ec2:StartInstances, ec2:StopInstances, ssm:SendCommand]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition: { "Null": { "aws:ResourceTag/changeover:set": "false" } }
              - !Ref AWS::NoValue
            # Without this, an instance whose volume has a customer managed key stops and does not start.
            - !If
              - HasSets
              - Effect: Allow
                Action: kms:CreateGrant
                Resource: !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
                Condition:
                  Bool: { "kms:GrantIsForAWSResource": "true" }
                  StringLike: { "kms:ViaService": "ec2.*" }
              - !Ref AWS::NoValue
            - Effect: Allow
              Action: [ecs:DeleteAttributes, ecs:PutAttributes]
              Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/*
              Condition:
                ArnLikeIfExists:
                  ecs:cluster: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterPattern}
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:changeover-*
              Condition: { StringNotEquals: { "aws:ResourceTag/changeover:part": handler } }
            - Effect: Allow
              Action: events:PutEvents
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
              Condition: { StringEquals: { "events:source": changeover } }

  # The only role that may point a group at a launch template. Auto Scaling asks it for what RunInstances needs.
  RepointFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Points a group at a launch source that it has seen the group use.
      Handler: repoint
      Timeout: 20
      Environment: { Variables: { CHANGEOVER_SOURCE_TABLE: !Ref SourceTable } }
      Policies:
        - !Ref TargetPolicy
        - Statement:
            - Effect: Allow
              Action: [autoscaling:DescribeAutoScalingGroups, ec2:DescribeInstances]
              Resource: "*"
            - Effect: Allow
              Action: dynamodb:GetItem
              Resource: [!GetAtt Table.Arn, !GetAtt SourceTable.Arn]
            - Effect: Allow
              Action: [dynamodb:DeleteItem, dynamodb:PutItem]
              Resource: !GetAtt SourceTable.Arn
            - Effect: Allow
              Action: autoscaling:UpdateAutoScalingGroup
              Resource: "*"
              Condition: { "Null": { "autoscaling:ResourceTag/changeover:mode": "false" } }
            - !If
              - HasTemplateRollback
              - Effect: Allow
                Action: [ec2:CreateLaunchTemplateVersion, ec2:RunInstances]
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
              - !Ref AWS::NoValue
            - !If
              - HasTemplateRollback
              - Effect: Allow
                Action: ec2:RunInstances
                Resource: "*"
                Condition:
                  ArnLike:
                    ec2:LaunchTemplate: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
              - !Ref AWS::NoValue
            - !If
              - HasTemplateRollback
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: { StringEquals: { "ec2:CreateAction": RunInstances } }
              - !Ref AWS::NoValue
            - !If
              - HasTemplateRollback
              - Effect: Allow
                Action: iam:PassRole
                Resource: !Ref InstanceRoleArns
                Condition: { StringEquals: { "iam:PassedToService": !Sub "ec2.${AWS::URLSuffix}" } }
              - !Ref AWS::NoValue

  # People and pipelines write no record. Their policies let them invoke these two, which they know by the tag.
  RequestFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Checks a request for a rollout, and starts it.
      Handler: request
      Timeout: 60
      Tags: { "changeover:serves": ci }
      Policies:
        - !Ref TargetPolicy
        - !Ref StartPolicy
        - Statement:
            - Effect: Allow
              Action: [autoscaling:DescribeAutoScalingGroups, ec2:DescribeInstances]
              Resource: "*"
            - Effect: Allow
              Action: dynamodb:GetItem
              Resource: !GetAtt Table.Arn
            - Effect: Allow
              Action: dynamodb:PutItem
              Resource: !GetAtt Table.Arn
              Condition: { "ForAllValues:StringEquals": { "dynamodb:LeadingKeys": [rollout, token] } }
            - Effect: Allow
              Action: dynamodb:UpdateItem
              Resource: !GetAtt Table.Arn
              Condition: { "ForAllValues:StringEquals": { "dynamodb:LeadingKeys": [token] } }
            # It wakes a rollout that waits for other groups. The task token is what grants this.
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"

  OperatorFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Checks an operator's order or request, and carries it out.
      Handler: operator
      Timeout: 60
      Tags: { "changeover:serves": operator }
      Policies: [!Ref RecordPolicy, !Ref DrainPolicy, !Ref TargetPolicy, !Ref StartPolicy]

  CustomResourceFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Serves Custom::ChangeoverRollout, which makes a stack wait for a rollout.
      Handler: custom-resource
      Timeout: 60
      Environment: { Variables: { CHANGEOVER_REQUEST_FUNCTION: !Ref RequestFunction } }
      Policies:
        - !Ref TargetPolicy
        - Statement:
            - Effect: Allow
              Action:
                - autoscaling:DescribeAutoScalingGroups
                - autoscaling:DescribeScalingActivities
                - ec2:DescribeInstances
                - ecs:ListClusters
                - ecs:ListContainerInstances
                - elasticloadbalancing:DescribeInstanceHealth
                - elasticloadbalancing:DescribeTargetHealth
              Resource: "*"
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt RequestFunction.Arn
            - Effect: Allow
              Action: cloudformation:DescribeStacks
              Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
            - Effect: Allow
              Action: dynamodb:GetItem
              Resource: !GetAtt Table.Arn
            - Effect: Allow
              Action: states:StartExecution
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-wait
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: { Type: SQS, Destination: !GetAtt FailedEvents.Arn }

  RemovalFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: handlers }
    Properties:
      Description: Aborts rollouts and removes the hooks when this stack is deleted.
      Handler: removal
      Policies:
        - !Ref RecordPolicy
        - Statement:
            - Effect: Allow
              Action: autoscaling:DescribeWarmPool
              Resource: "*"
            - Effect: Allow
              Action: autoscaling:DeleteLifecycleHook
              Resource: "*"
              Condition: { "Null": { "autoscaling:ResourceTag/changeover:mode": "false" } }
            - Effect: Allow
              Action: states:StartExecution
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-removal
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: { Type: SQS, Destination: !GetAtt FailedEvents.Arn }

  # The same check for the probe's binary, outside the VPC, where CloudFormation can be reached.
  ProbeStartCheckFunction:
    Type: AWS::Serverless::Function
    Condition: HasProbe
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: probe }
    Properties:
      Description: Tells CloudFormation that the probe's binary starts.
      Handler: start-check
      AutoPublishAlias: checked
      VersionDeletionPolicy: Delete

  ProbeStartCheck:
    Type: Custom::ChangeoverStartCheck
    Condition: HasProbe
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      ServiceToken: !GetAtt ProbeStartCheckFunction.Arn
      ServiceTimeout: 120
      Code: !Ref ProbeStartCheckFunction.Version
      Architecture: !Ref Architecture

  ProbeFunction:
    Type: AWS::Serverless::Function
    Condition: HasProbe
    DependsOn: ProbeStartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: probe }
    Properties:
      Description: Checks instances' ports from inside their VPC.
      Handler: probe
      FunctionName: !Sub changeover-probe-${ProbeVpc}
      Timeout: 9
      Tags: { "changeover:part": probe }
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
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/rollout.asl.json
      DefinitionSubstitutions: { BatchStep: !GetAtt BatchStepFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt BatchStepFunction.Arn }]

  RetypeMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-retype
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/retype.asl.json
      DefinitionSubstitutions: { BatchStep: !GetAtt BatchStepFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt BatchStepFunction.Arn }]

  TimerMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-timer
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/timer.asl.json
      DefinitionSubstitutions: { DrainEvents: !GetAtt DrainEventsFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt DrainEventsFunction.Arn }]

  WaitMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-wait
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/wait.asl.json
      DefinitionSubstitutions: { Handler: !GetAtt CustomResourceFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt CustomResourceFunction.Arn }]

  RemovalMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-removal
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      DefinitionUri: ../statemachine/wait.asl.json
      DefinitionSubstitutions: { Handler: !GetAtt RemovalFunction.Arn, Partition: !Ref AWS::Partition }
      Policies:
        - Statement: [{ Effect: Allow, Action: "lambda:InvokeFunction", Resource: !GetAtt RemovalFunction.Arn }]

  # Deleted before all that restoring and draining need. Never rename it: that would delete it too.
  Removal:
    Type: Custom::ChangeoverRemoval
    DependsOn:
      - RolloutMachine
      - RetypeMachine
      - TimerMachine
      - RemovalMachine
      - RequestFunction
      - OperatorFunction
      - LifecycleHookFunctionHook
      - LifecycleHookFunctionHookPermission
      - LifecycleHookFunctionHookEvent
      - LifecycleHookFunctionHookEventPermission
      - DrainEventsFunctionHostChanged
      - DrainEventsFunctionHostChangedPermission
      - DrainEventsFunctionTaskStopped
      - DrainEventsFunctionTaskStoppedPermission
      - SweeperFunctionEveryMinute
      - SweeperFunctionEveryMinutePermission
    Properties:
      ServiceToken: !GetAtt RemovalFunction.Arn

  SilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    # So that it is deleted before the schedule is.
    DependsOn: Removal
    Properties:
      AlarmDescription: changeover's sweeper has not run for 15 minutes. Hooks time out after 30, and their tasks are then killed. Check its schedule and the account's Lambda concurrency.
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{ Name: FunctionName, Value: !Ref SweeperFunction }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlertTopic]

  FailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmDescription: !Sub changeover's functions have kept failing for 10 minutes. See the log group ${Logs}.
      Metrics:
        - { Id: errors, Expression: "SUM(METRICS())" }
        - Id: sweeper
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric: { Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{ Name: FunctionName, Value: !Ref SweeperFunction }] }
        - Id: step
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric: { Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{ Name: FunctionName, Value: !Ref BatchStepFunction }] }
        - Id: drain
          ReturnData: false
          MetricStat:
            Period: 300
            Stat: Sum
            Metric: { Namespace: AWS/Lambda, MetricName: Errors, Dimensions: [{ Name: FunctionName, Value: !Ref DrainEventsFunction }] }
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

  FailedEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasAlarms
    Properties:
      AlarmDescription: !Sub One of changeover's functions gave up on an event. It is in the queue ${FailedEvents.QueueName}, with the error.
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesSent
      Dimensions: [{ Name: QueueName, Value: !GetAtt FailedEvents.QueueName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertTopic]

Outputs:
  ServiceToken:
    Description: For the resource Custom::ChangeoverRollout.
    Value: !GetAtt CustomResourceFunction.Arn
    Export: { Name: !Sub "${AWS::StackName}-ServiceToken" }
  WaitMachine: { Value: !Ref WaitMachine }
  RemovalMachine: { Value: !Ref RemovalMachine }
  Logs: { Value: !Ref Logs }
  RequestFunction: { Value: !Ref RequestFunction }
  OperatorFunction: { Value: !Ref OperatorFunction }
  FailedEvents: { Value: !Ref FailedEvents }
  RolloutMachine: { Value: !Ref RolloutMachine }
  RetypeMachine: { Value: !Ref RetypeMachine }
  TimerMachine: { Value: !Ref TimerMachine }
  AlertTopic: { Value: !Ref AlertTopic }
  HookTopic: { Value: !Ref HookTopic }
  HookRole: { Value: !GetAtt HookRole.Arn }
  Table: { Value: !Ref Table }
  Sets: { Value: !Ref AllowSets }
  TemplateRollback: { Value: !Ref AllowTemplateRollback }
  ProbeSecurityGroup:
    Condition: HasProbe
    Value: !Ref ProbeSecurityGroup
