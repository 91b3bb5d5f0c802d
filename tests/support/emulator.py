"""moto as a process: prints its URL, and serves until its standard input closes.

moto's own server closes every connection, and is not safe under concurrent calls. This one keeps connections and
answers one call at a time, for the proxy and for direct clients alike.
"""

import gc
import json
import os
import re
import sys
import threading
import traceback
from dataclasses import replace
from pathlib import Path

from werkzeug.test import EnvironBuilder, run_wsgi_app

from support.messages import Reply, without_framing
from support.server import Server

# moto rebuilds its AMIs and AWS-managed policies on every reset, so it gets only a few of each.
AMIS = Path(__file__).with_name("amis.json")
MANAGED_POLICIES = (
    "AdministratorAccess",
    "AmazonEC2ContainerRegistryReadOnly",
    "AmazonEKSWorkerNodePolicy",
    "AmazonS3ReadOnlyAccess",
    "AmazonSSMManagedInstanceCore",
    "CloudWatchAgentServerPolicy",
    "ReadOnlyAccess",
)
# moto copies a launch template's own tags into its data, which Terraform would then plan to take out.
_TEMPLATES_OWN_TAGS = re.compile(rb"(?s)<item>\s*<resourceType>launch-template</resourceType>.*?</tagSet>\s*</item>")
# moto gives every lifecycle hook the same queue and role, whose account id Terraform refuses.
_MADE_UP_NOTIFICATION = re.compile(rb"<(RoleARN|NotificationTargetARN)>[^<]*</\1>")


def load_moto(port):
    os.environ.update(
        MOTO_PORT=str(port),
        MOTO_AMIS_PATH=str(AMIS),
        MOTO_IAM_LOAD_MANAGED_POLICIES="true",
        MOTO_DISABLE_GLOBAL_CORS="true",
    )
    from moto.ec2.models.launch_templates import LaunchTemplate  # moto reads its settings as it is imported
    from moto.iam import models as iam
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

    policies = json.loads(iam.aws_managed_policies_data)
    iam.aws_managed_policies_data = json.dumps({name: policies[name] for name in MANAGED_POLICIES})
    LaunchTemplate.tags = property(LaunchTemplate.get_tags, lambda *_: None)  # it would list the first ones for ever
    return DomainDispatcherApplication(create_backend_app)


def _with_private_zone_implied(request):
    """Route 53 makes a zone private when it is given a VPC, and Terraform relies on it; moto needs telling."""
    if request.name != "route53:POST /hostedzone" or b"<VPC>" not in request.body:
        return request
    body = re.sub(rb"<PrivateZone>\w+</PrivateZone>", b"", request.body)
    return replace(
        request, body=body.replace(b"<HostedZoneConfig>", b"<HostedZoneConfig><PrivateZone>true</PrivateZone>")
    )


class Emulator:
    def __init__(self):
        self.server = Server(self._answer)
        self._moto = load_moto(self.server.server_address[1])
        self._lock = threading.Lock()

    def _answer(self, request):
        try:
            with self._lock:
                reply = self._call(_with_private_zone_implied(request))
                if request.name == "s3:PUT bucket" and reply.status == 200:
                    self._tag_new_bucket(request)
                if request.name == "ec2:DescribeLaunchTemplateVersions":
                    reply.body = _TEMPLATES_OWN_TAGS.sub(b"", reply.body)
                if request.name == "autoscaling:DescribeLifecycleHooks":
                    reply.body = _MADE_UP_NOTIFICATION.sub(b"", reply.body)
                if request.name == "ec2:CreateDhcpOptions" and reply.status == 200:
                    self._tag_new_dhcp_options(request, reply)
                if request.name == "ec2:DescribeNatGateways":  # without the mode, Terraform reads no subnet
                    reply.body = reply.body.replace(
                        b"<subnetId>", b"<availabilityMode>zonal</availabilityMode><subnetId>"
                    )
                if request.name == "ec2:DeleteNatGateway" and reply.status == 200:
                    self._free_nat_address(request)
                return reply
        except NotImplementedError as error:
            return request.error("NotImplemented", str(error), 501)
        except Exception as error:
            traceback.print_exc(-2)
            return request.error("InternalFailure", f"moto raised {error!r}", 500)

    def _tag_new_bucket(self, request):
        """S3 keeps the tags given to CreateBucket, and Terraform relies on it; moto drops them."""
        if tags := re.search(rb"<Tags>(.+)</Tags>", request.body, re.DOTALL):
            body = b"<Tagging><TagSet>%s</TagSet></Tagging>" % tags[1]
            self._call(replace(request, path=f"{request.path.partition('?')[0]}?tagging", body=body))

    def _tag_new_dhcp_options(self, request, reply):
        """Likewise with the tags given to CreateDhcpOptions."""
        if tags := re.findall(rb"TagSpecification\.1\.(Tag\.[^&]*)", request.body):
            identity = re.search(rb"dopt-\w+", reply.body)[0]
            self._ec2(request, b"&".join((b"CreateTags&ResourceId.1=" + identity, *tags)))

    def _free_nat_address(self, request):
        """EC2 frees a deleted NAT gateway's address; moto keeps it associated."""
        described = self._ec2(request, b"DescribeNatGateways&NatGatewayId.1=" + re.search(rb"nat-\w+", request.body)[0])
        for association in re.findall(rb"eipassoc-\w+", described.body):
            self._ec2(request, b"DisassociateAddress&AssociationId=" + association)

    def _ec2(self, request, action):
        return self._call(replace(request, body=b"Version=2016-11-15&Action=" + action))

    def _call(self, request):
        path, _, query = request.path.partition("?")
        headers = without_framing(request.headers.items())
        builder = EnvironBuilder(path, self.server.url, query, request.method, headers=headers, data=request.body)
        environ = {"CONTENT_LENGTH": "0", **builder.get_environ(), "RAW_URI": request.path}
        chunks, status, headers = run_wsgi_app(self._moto, environ, buffered=True)
        length = headers.get("Content-Length") if request.method == "HEAD" else None
        return Reply(int(status[:3]), b"".join(chunks), without_framing(headers), length)


def main():
    gc.set_threshold(100_000)
    server = Emulator().server
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.url, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any more
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
