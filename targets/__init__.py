"""Where tasks go: the services directly, Terraform JSON or CloudFormation JSON. A target knows no kind."""
