heat_template_version: 2018-08-31
parameters:
  floor:
    type: number
    default: 3
resources:
  web:
    type: OS::Heat::AutoScalingGroup
    properties:
      resource:
        type: server.yaml
      rolling_updates:
        min_in_service: { get_param: floor }
        max_batch_size: 2
        pause_time: 90
  ports:
    type: OS::Heat::ResourceGroup
  cache:
    type: OS::Heat::ResourceGroup
    update_policy:
      batch_create:
        max_batch_size: 5
      rolling_update:
        min_in_service: 1
        pause_time: 0.5
  legacy:
    type: OS::Heat::InstanceGroup
    update_policy:
      RollingUpdate:
        MinInstancesInService: 2
        MaxBatchSize: 3
        PauseTime: PT1M
