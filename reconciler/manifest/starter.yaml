# yaml-language-server: $schema=.recon.schema.json
name: "DEPLOYMENT" # marks all that this manifest owns: keep it unique in the account, and don't change it
region: REGION
# account: "123456789012" # refuse to run against any other

variables:
  log_group: app # --var log_group=other overrides it

tasks: # `recon explain` lists the kinds
  - kind: IAMRole
    name: DEPLOYMENT-app
    assume_role_policy:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Principal: {Service: ec2.amazonaws.com}
          Action: sts:AssumeRole

  - kind: IAMRolePolicy
    name: write-logs
    role: DEPLOYMENT-app
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: [logs:CreateLogStream, logs:PutLogEvents]
          Resource: arn:${{ aws.partition }}:logs:${{ aws.region }}:${{ aws.account_id }}:log-group:${{ var.log_group }}:*

outputs:
  role_arn: ${{ IAMRole/DEPLOYMENT-app.arn }}
