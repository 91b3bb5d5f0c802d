"""Keeps botocore's clients from one plan to the next: making them would take a third of the suite's time."""

import os

from reconciler.targets.aws import session as sessions

_make_client = sessions.make_client
_made = {}


def make_client(session, service, region):
    is_plain = type(session) is sessions.Session and getattr(session.get_credentials(), "method", "") == "env"
    if not (is_plain or getattr(session, "keeps_clients", False)):
        return _make_client(session, service, region)
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    key = None if is_plain else session, service, region, settings
    if key not in _made:
        _made[key] = _make_client(session, service, region)
    twin = object.__new__(type(_made[key]))  # a run sets attributes on its client
    vars(twin).update(vars(_made[key]))
    return twin
