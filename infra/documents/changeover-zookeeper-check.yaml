# aws ssm create-document --name changeover-zookeeper-check --document-type Command \
#   --document-format YAML --content file://changeover-zookeeper-check.yaml
schemaVersion: "2.2"
description: Passes if this ZooKeeper server is part of a quorum. The leader asks to be replaced last.
parameters:
  port:
    type: String
    default: "2181"
    allowedPattern: ^[0-9]+$
mainSteps:
  - name: check
    action: aws:runShellScript
    inputs:
      timeoutSeconds: 30
      runCommand:
        - |
          #!/bin/bash
          set -eu
          # srvr is the one four-letter word that ZooKeeper allows by default. A server that has
          # no quorum answers it without a mode.
          exec 3<>/dev/tcp/127.0.0.1/{{ port }}
          printf srvr >&3
          mode=$(sed -n 's/^Mode: //p' <&3)
          case "$mode" in
            leader) echo changeover:last ;;
            follower | observer) ;;
            *) echo "not in a quorum" >&2; exit 1 ;;
          esac
