"""IAM's paging, which moto leaves out of GetAccountAuthorizationDetails and of several listings."""

from dataclasses import replace
from urllib.parse import urlencode
from uuid import uuid4
from xml.etree import ElementTree

from support.messages import Reply

BULK_READ = "iam:GetAccountAuthorizationDetails"
NEVER_PAGED = ("iam:ListOpenIDConnectProviders", "iam:ListSAMLProviders")


class Pager:
    """Reads a listing whole for its first page, and keeps the rest under the marker that it hands out."""

    def __init__(self):
        self._rests = {}

    @staticmethod
    def handles(request, cap):
        is_listing = request.name.startswith("iam:List") and request.name not in NEVER_PAGED
        return request.name == BULK_READ or (cap and is_listing)

    def page(self, request, cap, forward):
        if marker := request.params.get("Marker"):
            if marker not in self._rests:
                return request.error("ValidationError", "Invalid Marker.")
            lists, members = self._rests[marker]
        else:
            whole = forward(replace(request, body=urlencode({**request.params, "MaxItems": 1_000_000}).encode()))
            if whole.status != 200:
                return whole
            lists, members = _parse(whole.body)
        size = min(int(request.params.get("MaxItems", 100)), cap or 1000)
        marker = uuid4().hex if len(members) > size else None
        if marker:
            self._rests[marker] = lists, members[size:]
        return _render(request.params["Action"], lists, members[:size], marker)


def _parse(body):
    """The names of a reply's lists, and each member with the name of its list."""
    response = ElementTree.fromstring(body.replace(b" xmlns=", b" ns=", 1))  # plain tag names, in and out
    result = next(child for child in response if child.tag.endswith("Result"))
    lists = [child for child in result if child.tag not in ("IsTruncated", "Marker")]
    return [each.tag for each in lists], [(each.tag, member) for each in lists for member in each]


def _render(action, lists, members, marker):
    response = ElementTree.Element(f"{action}Response", xmlns="https://iam.amazonaws.com/doc/2010-05-08/")
    result = ElementTree.SubElement(response, f"{action}Result")
    parents = {name: ElementTree.SubElement(result, name) for name in lists}
    for name, member in members:
        parents[name].append(member)
    ElementTree.SubElement(result, "IsTruncated").text = "true" if marker else "false"
    if marker:
        ElementTree.SubElement(result, "Marker").text = marker
    return Reply(200, ElementTree.tostring(response, "unicode").encode(), {"Content-Type": "text/xml"})
