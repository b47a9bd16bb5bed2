AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: changeover's probe in one more VPC, for check-tcp and check-http. changeover finds it by its name.

Parameters:
  Vpc:
    Type: AWS::EC2::VPC::Id
  Subnets:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets of that VPC. They need no route to the internet.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: The ARN of a policy to set as the permissions boundary of the probe's roles.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]

Globals:
  Function:
    CodeUri: ../functions
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Timeout: 9
    PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
    LoggingConfig: { LogGroup: !Ref Logs }

Resources:
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # New code reaches this function first. It is outside the VPC, where CloudFormation can be reached.
  StartCheckFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: probe }
    Properties:
      Description: Tells CloudFormation that the probe's binary starts.
      Handler: start-check
      AutoPublishAlias: checked
      VersionDeletionPolicy: Delete
      Tags: { "changeover:part": handler }

  # If this times out, the binary cannot start. Give sam build and sam deploy the same Architecture.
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

  ProbeFunction:
    Type: AWS::Serverless::Function
    DependsOn: StartCheck
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: probe }
    Properties:
      Description: Checks instances' ports from inside their VPC.
      Handler: probe
      FunctionName: !Sub changeover-probe-${Vpc}
      Tags: { "changeover:part": probe }
      VpcConfig:
        SubnetIds: !Ref Subnets
        SecurityGroupIds: [!Ref ProbeSecurityGroup]

  ProbeSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The changeover probe. Let it reach the ports that it checks.
      VpcId: !Ref Vpc

Outputs:
  ProbeSecurityGroup: { Value: !Ref ProbeSecurityGroup }
