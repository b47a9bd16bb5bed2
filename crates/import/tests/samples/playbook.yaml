---
- hosts: localhost
  vars:
    autoscaling_group: web
  tasks:
    - name: Create the group
      ec2_asg:
        name: web
        min_size: 4
    - block:
        - block:
            - name: Roll
              amazon.aws.autoscaling_group:
                name: web
                replace_all_instances: yes
                replace_batch_size: 2
                wait_timeout: 600
                lc_check: no
      rescue:
        - community.aws.ec2_asg:
            name: canary
            state: absent
  post_tasks:
    - local_action: ec2_asg name=api replace_instances=i-0a,i-0b
