"""The offline CloudFormation evaluator."""
