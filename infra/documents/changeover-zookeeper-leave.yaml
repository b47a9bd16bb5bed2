# aws ssm create-document --name changeover-zookeeper-leave --document-type Command \
#   --document-format YAML --content file://changeover-zookeeper-leave.yaml
schemaVersion: "2.2"
description: Stops this ZooKeeper server cleanly, so that its clients and peers move at once.
parameters:
  unit:
    type: String
    default: zookeeper
    allowedPattern: ^[A-Za-z0-9_.@-]+$
mainSteps:
  - name: leave
    action: aws:runShellScript
    inputs:
      timeoutSeconds: 300
      runCommand:
        - |
          #!/bin/bash
          set -eu
          systemctl stop '{{ unit }}'
          sync
