Parameters:
  Email: { Type: String, Default: "" }
Conditions:
  HasEmail: !Not [!Equals [!Ref Email, ""]]
Globals:
  Function:
    Timeout: 30
    Environment:
      Variables: { TABLE: !Ref Table }
Resources:
  AlertTopic:
    Type: AWS::SNS::Topic
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      Policies:
        - PolicyName: work
          PolicyDocument:
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [events:PutEvents, states:*, lambda:InvokeFunction]
                Resource: "*"
              - !If [HasEmail, { Effect: Allow, Action: sns:Publish, Resource: !Ref AlertTopic }, !Ref AWS::NoValue]
  Worker:
    Type: AWS::Serverless::Function
    Properties:
      Handler: worker
      Role: !GetAtt WorkerRole.Arn
      Environment:
        Variables: { MACHINE: !Sub "${RolloutMachine.Name} in ${AWS::Region}" }
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: { Type: SNS, Destination: !Ref AlertTopic }
      Events:
        Minutely:
          Type: Schedule
          Properties: { Schedule: rate(1 minute) }
        Ping:
          Type: EventBridgeRule
          Properties:
            Pattern: { source: [test] }
  RolloutMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: ../machine.asl.json
      DefinitionSubstitutions: { Worker: !GetAtt Worker.Arn }
      Policies:
        - Statement: { Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Worker.Arn }
Outputs:
  Table: { Value: !Ref Table }
