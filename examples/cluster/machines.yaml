defaults:
  LaunchTemplate:
    image: ${{ var.image }}
    instance_type: m6i.large
    ssh_key: demo
    root_volume: {device_name: /dev/xvda, size: 64, type: gp3}
    user_data: !file boot.sh
  AutoScalingGroup:
    subnets: [private-a, private-b, private-c]
    # Machines need their way out as they boot.
    depends_on: [Route/private-a/out, Route/private-b/out, Route/private-c/out]

tasks:
  - {kind: SSHKey, name: demo, public_key: "${{ var.public_key }}"}

  - kind: Instance
    name: bastion
    image: ${{ var.image }}
    instance_type: t3.micro
    subnet: public-a
    security_groups: [bastion]
    ssh_key: demo
    root_volume: {device_name: /dev/xvda, size: 8, type: gp3}

  - {kind: LaunchTemplate, name: demo-control-plane, instance_profile: demo-control-plane, security_groups: [control-plane]}
  - kind: AutoScalingGroup
    name: demo-control-plane
    launch_template: demo-control-plane
    min_size: 3
    max_size: 3
    target_groups: [demo-api]

  # The node groups have no desired_capacity: that is the autoscaler's to set.
  - {kind: LaunchTemplate, name: demo-nodes, instance_profile: demo-nodes, security_groups: [nodes]}
  - {kind: AutoScalingGroup, name: demo-nodes, launch_template: demo-nodes, min_size: 3, max_size: 12}
  - kind: AutoScalingGroup
    name: demo-spot
    launch_template: demo-nodes
    min_size: 0
    max_size: 30
    mixed_instances:
      instance_types: [m6i.large, m6a.large, m5.large]
      on_demand_percentage_above_base_capacity: 0
      spot_allocation_strategy: price-capacity-optimized
