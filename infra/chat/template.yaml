AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Sends changeover's alerts to Slack, to PagerDuty, or to both.

Parameters:
  AlertTopic:
    Type: String
    AllowedPattern: "arn:[a-z-]+:sns:.+"
    Description: The output AlertTopic of changeover's stack.
  SlackSecret:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:secretsmanager:.+)?"
    Description: The ARN of a secret that holds the URL of a Slack incoming webhook, as plain text.
  SlackSeverity:
    Type: String
    Default: info
    AllowedValues: [info, warning, critical]
    Description: The least severe alert that Slack gets.
  PagerDutySecret:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:secretsmanager:.+)?"
    Description: The ARN of a secret that holds the key of an Events API v2 integration, as plain text.
  PagerDutySeverity:
    Type: String
    Default: critical
    AllowedValues: [info, warning, critical]
    Description: The least severe alert that pages someone.
  PagerDutyUrl:
    Type: String
    Default: https://events.pagerduty.com/v2/enqueue
    AllowedValues: [https://events.pagerduty.com/v2/enqueue, https://events.eu.pagerduty.com/v2/enqueue]

Rules:
  HasSomewhereToSend:
    Assertions:
      - Assert: !Or [!Not [!Equals [!Ref SlackSecret, ""]], !Not [!Equals [!Ref PagerDutySecret, ""]]]
        AssertDescription: Give SlackSecret, PagerDutySecret or both.

Conditions:
  HasSlack: !Not [!Equals [!Ref SlackSecret, ""]]
  HasPagerDuty: !Not [!Equals [!Ref PagerDutySecret, ""]]

Globals:
  Function:
    CodeUri: src
    Runtime: python3.13
    Timeout: 30

Resources:
  SlackFunction:
    Type: AWS::Serverless::Function
    Condition: HasSlack
    Properties:
      Handler: notify.slack
      Environment: { Variables: { SECRET: !Ref SlackSecret, SEVERITY: !Ref SlackSeverity } }
      Policies:
        - AWSSecretsManagerGetSecretValuePolicy: { SecretArn: !Ref SlackSecret }
      Events:
        Alert:
          Type: SNS
          Properties: { Topic: !Ref AlertTopic }

  PagerDutyFunction:
    Type: AWS::Serverless::Function
    Condition: HasPagerDuty
    Properties:
      Handler: notify.pagerduty
      Environment: { Variables: { SECRET: !Ref PagerDutySecret, SEVERITY: !Ref PagerDutySeverity, URL: !Ref PagerDutyUrl } }
      Policies:
        - AWSSecretsManagerGetSecretValuePolicy: { SecretArn: !Ref PagerDutySecret }
      Events:
        Alert:
          Type: SNS
          Properties: { Topic: !Ref AlertTopic }
