"""Requests and replies as the fault proxy and the emulator see them, and errors in each protocol's shape."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

_SIGNED_SERVICE = re.compile(r"Credential=[^/]+/\d+/[^/]*/([^/]+)/")
_READ = re.compile(r"[^:]+:(Get|List|Describe|Validate|Simulate|AssumeRole|GET |HEAD |POST /tags/\w+$)")
_FRAMING = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}


def without_framing(headers):
    return {name: value for name, value in headers if name.lower() not in _FRAMING}


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    length: str | None = None  # of the body that a reply to HEAD leaves out


@dataclass
class Request:
    method: str
    path: str
    headers: object  # names ignore case
    body: bytes

    @cached_property
    def service(self):
        """The name that the request is signed for, which is also the prefix of its IAM actions."""
        signed = _SIGNED_SERVICE.search(self.headers.get("Authorization", ""))
        return signed[1] if signed else "consul" if self.path.startswith("/v1/") else "http"

    @cached_property
    def params(self):
        """The arguments of a call in a JSON or query protocol."""
        if "X-Amz-Target" in self.headers:
            return json.loads(self.body or "{}")
        if "form-urlencoded" in self.headers.get("Content-Type", ""):
            return dict(parse_qsl(self.body.decode(), keep_blank_values=True))
        return {}

    @cached_property
    def name(self):
        """Such as `iam:GetRole`, `s3:PUT ?tagging`, `route53:GET /hostedzone` or `consul:PUT /v1/acl/policy`."""
        action = self.headers.get("X-Amz-Target", "").rpartition(".")[2] or self.params.get("Action")
        return f"{self.service}:{action or f'{self.method} {self._subject()}'}"

    @property
    def is_write(self):
        return not _READ.match(self.name)

    def _subject(self):
        path, _, query = self.path.partition("?")
        if self.service != "s3":
            return path.removeprefix("/2013-04-01").rstrip("/")
        for key, value in parse_qsl(query, keep_blank_values=True):
            if key == "list-type" or (not value and key not in ("prefix", "delimiter")):
                return f"?{key}"
        if path.startswith("/v20180820/"):  # S3 Control signs as S3
            return "control"
        return "/" if path == "/" else "object" if "/" in path.strip("/") else "bucket"

    def error(self, code, message=None, status=400):
        message = message or code
        if self.service == "consul":
            return Reply(status, message.encode())
        if "X-Amz-Target" in self.headers:
            body = json.dumps({"__type": code, "message": message})
            return Reply(status, body.encode(), {"Content-Type": "application/x-amz-json-1.1"})
        error = f"<Error><Code>{escape(code)}</Code><Message>{escape(message)}</Message></Error>"
        envelope = {"s3": "{}", "ec2": "<Response><Errors>{}</Errors><RequestID>0</RequestID></Response>"}
        body = envelope.get(self.service, "<ErrorResponse>{}</ErrorResponse>").format(error)
        return Reply(status, body.encode(), {"Content-Type": "text/xml"})

    def denied(self):
        if self.service == "consul":
            return self.error("Permission denied", status=403)
        code = "AccessDeniedException" if self.service in ("events", "ssm") else "AccessDenied"
        code = "UnauthorizedOperation" if self.service == "ec2" else code
        return self.error(code, f"User is not authorized to perform: {self.name}", 403)

    def throttled(self):
        code, status = {
            "consul": ("Throttling", 429),
            "ec2": ("RequestLimitExceeded", 503),
            "events": ("ThrottlingException", 400),
            "s3": ("SlowDown", 503),
            "sqs": ("RequestThrottled", 400),
            "ssm": ("ThrottlingException", 400),
        }.get(self.service, ("Throttling", 400))
        return self.error(code, "Rate exceeded", status)
