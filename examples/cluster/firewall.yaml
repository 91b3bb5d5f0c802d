# Administrators reach the bastion and the load balancer, and nothing else. Egress is open.
tasks:
  - {kind: SecurityGroup, name: bastion, vpc: demo}
  - {kind: SecurityGroupRule, name: ssh, security_group: bastion, protocol: tcp, from_port: 22, cidr: "${{ var.admin_cidr }}"}

  - {kind: SecurityGroup, name: api, vpc: demo}
  - {kind: SecurityGroupRule, name: https, security_group: api, protocol: tcp, from_port: 443, cidr: "${{ var.admin_cidr }}"}

  - {kind: SecurityGroup, name: control-plane, vpc: demo}
  - {kind: SecurityGroupRule, name: ssh, security_group: control-plane, protocol: tcp, from_port: 22, source_group: bastion}
  - {kind: SecurityGroupRule, name: peers, security_group: control-plane, protocol: all, source_group: control-plane}
  - {kind: SecurityGroupRule, name: api, security_group: control-plane, protocol: tcp, from_port: 443, source_group: api}
  - {kind: SecurityGroupRule, name: nodes, security_group: control-plane, protocol: tcp, from_port: 443, source_group: nodes}

  - {kind: SecurityGroup, name: nodes, vpc: demo}
  - {kind: SecurityGroupRule, name: ssh, security_group: nodes, protocol: tcp, from_port: 22, source_group: bastion}
  - {kind: SecurityGroupRule, name: peers, security_group: nodes, protocol: all, source_group: nodes}
  - {kind: SecurityGroupRule, name: control-plane, security_group: nodes, protocol: all, source_group: control-plane}
