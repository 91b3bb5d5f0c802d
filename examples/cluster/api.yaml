# The API's load balancer, and its name inside the VPC.
tasks:
  - kind: NetworkLoadBalancer
    name: demo-api
    internal: false
    subnets: [public-a, public-b, public-c]
    security_groups: [api]
    cross_zone: true
  - {kind: TargetGroup, name: demo-api, vpc: demo, port: 443, deregistration_delay: 30}
  - {kind: Listener, name: https, load_balancer: demo-api, port: 443, target_group: demo-api}

  - {kind: DNSZone, name: demo.internal, vpcs: [demo]}
  - {kind: DNSRecord, name: api.demo.internal, zone: demo.internal, alias: demo-api}
