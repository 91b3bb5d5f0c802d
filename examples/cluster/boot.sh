#!/bin/sh
# Install and start your cluster's agent here.
echo "${HOSTNAME} keeps its state in s3://${{ var.bucket }}" > /etc/motd
