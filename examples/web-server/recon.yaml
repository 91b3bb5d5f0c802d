# A web server that fetches its page from the private bucket of content/recon.yaml as it boots.
#   recon update -f examples/web-server --var bucket=NAME --target=cloudformation --out out
#   aws cloudformation deploy --stack-name web --template-file out/template.json --capabilities CAPABILITY_NAMED_IAM
name: web
region: us-east-1
variables: {bucket: example-web-content}

tasks:
  - kind: LaunchTemplate
    name: web
    image: resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
    instance_type: t3.micro
    instance_profile: web
    security_groups: [web]
    root_volume: {device_name: /dev/xvda, size: 8}
    authentication:
      content: {type: S3, role: web, buckets: ["${{ var.bucket }}"]}
    init:
      config_sets:
        default: [install, serve]
      configs:
        install:
          packages:
            yum: {httpd: []}
        serve:
          files:
            /var/www/html/index.html:
              source: https://${{ var.bucket }}.s3.${{ aws.region }}.amazonaws.com/index.html
              authentication: content
              mode: 000400
              owner: apache
              group: apache
          services:
            systemd:
              httpd: {enabled: true, ensure_running: true}
    bootstrap:
      before: dnf install -y aws-cfn-bootstrap
      timeout_minutes: 10

  - kind: AutoScalingGroup
    name: web
    launch_template: web
    subnets: [web]
    min_size: 1
    max_size: 1
    # The server needs its way out and its permission before it boots.
    depends_on: [Route/internet, RouteTableAssociation/web, SecurityGroupRule/https-out, IAMRolePolicy/read-content]

  - kind: IAMRole
    name: web
    assume_role_policy:
      Version: 2012-10-17
      Statement:
        - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
  - kind: IAMRolePolicy
    name: read-content
    role: web
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: s3:GetObject
          Resource: arn:${{ aws.partition }}:s3:::${{ var.bucket }}/index.html
  - {kind: IAMInstanceProfile, name: web, role: web}

  - {kind: VPC, name: web, cidr: 10.0.0.0/16}
  - {kind: Subnet, name: web, vpc: web, cidr: 10.0.1.0/24, zone: "${{ aws.region }}a", map_public_ip_on_launch: true}
  - {kind: InternetGateway, name: web, vpc: web}
  - {kind: RouteTable, name: web, vpc: web}
  - {kind: Route, name: internet, route_table: web, cidr: 0.0.0.0/0, internet_gateway: web}
  - {kind: RouteTableAssociation, name: web, route_table: web, subnet: web}
  - {kind: SecurityGroup, name: web, vpc: web, description: The web server}
  - {kind: SecurityGroupRule, name: http-in, security_group: web, protocol: tcp, from_port: 80, to_port: 80, cidr: 0.0.0.0/0}
  - kind: SecurityGroupRule
    name: https-out
    security_group: web
    egress: true
    protocol: tcp
    from_port: 443
    to_port: 443
    cidr: 0.0.0.0/0
