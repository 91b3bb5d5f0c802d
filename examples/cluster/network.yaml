# Each zone has a public subnet, and a private one that reaches out through the zone's own NAT gateway.
tasks:
  - {kind: VPC, name: demo, cidr: 10.0.0.0/16, enable_dns_hostnames: true}
  - {kind: InternetGateway, name: demo, vpc: demo}
  - {kind: RouteTable, name: public, vpc: demo}
  - {kind: Route, name: out, route_table: public, cidr: 0.0.0.0/0, internet_gateway: demo}

  - kind: Subnet
    name: public-a
    vpc: demo
    zone: ${{ aws.region }}a
    cidr: 10.0.0.0/24
    map_public_ip_on_launch: true   # for the bastion
  - {kind: RouteTableAssociation, name: a, route_table: public, subnet: public-a}
  - {kind: ElasticIP, name: nat-a}
  - {kind: NatGateway, name: nat-a, subnet: public-a, elastic_ip: nat-a}
  - {kind: Subnet, name: private-a, vpc: demo, zone: "${{ aws.region }}a", cidr: 10.0.32.0/19}
  - {kind: RouteTable, name: private-a, vpc: demo}
  - {kind: Route, name: out, route_table: private-a, cidr: 0.0.0.0/0, nat_gateway: nat-a}
  - {kind: RouteTableAssociation, name: a, route_table: private-a, subnet: private-a}

  - {kind: Subnet, name: public-b, vpc: demo, zone: "${{ aws.region }}b", cidr: 10.0.1.0/24}
  - {kind: RouteTableAssociation, name: b, route_table: public, subnet: public-b}
  - {kind: ElasticIP, name: nat-b}
  - {kind: NatGateway, name: nat-b, subnet: public-b, elastic_ip: nat-b}
  - {kind: Subnet, name: private-b, vpc: demo, zone: "${{ aws.region }}b", cidr: 10.0.64.0/19}
  - {kind: RouteTable, name: private-b, vpc: demo}
  - {kind: Route, name: out, route_table: private-b, cidr: 0.0.0.0/0, nat_gateway: nat-b}
  - {kind: RouteTableAssociation, name: b, route_table: private-b, subnet: private-b}

  - {kind: Subnet, name: public-c, vpc: demo, zone: "${{ aws.region }}c", cidr: 10.0.2.0/24}
  - {kind: RouteTableAssociation, name: c, route_table: public, subnet: public-c}
  - {kind: ElasticIP, name: nat-c}
  - {kind: NatGateway, name: nat-c, subnet: public-c, elastic_ip: nat-c}
  - {kind: Subnet, name: private-c, vpc: demo, zone: "${{ aws.region }}c", cidr: 10.0.96.0/19}
  - {kind: RouteTable, name: private-c, vpc: demo}
  - {kind: Route, name: out, route_table: private-c, cidr: 0.0.0.0/0, nat_gateway: nat-c}
  - {kind: RouteTableAssociation, name: c, route_table: private-c, subnet: private-c}
