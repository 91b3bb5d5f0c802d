from support.contract import Example

NOT_IN_CLOUDFORMATION = {"cloudformation": ("kind",)}
READ = [{"key_prefix": "shop/", "policy": "read"}]
POLICIES = [{"kind": "ConsulPolicy", "name": name, "rules": READ} for name in ("consul-one", "consul-two")]
ROLES = [{"kind": "ConsulRole", "name": name} for name in ("consul-first", "consul-second")]
GRANTS = {
    "description": "For the shop",
    "policies": ["consul-one"],
    "node_identities": [{"node_name": "one", "datacenter": "dc1"}],
}
OTHER_GRANTS = {
    "description": "",
    "policies": ["consul-two", "global-management"],
    "service_identities": [{"service_name": "api"}, {"service_name": "web"}],
    "node_identities": [{"node_name": "two", "datacenter": "dc1"}],
}
NO_NODES = {"node_identities": "Consul 1.7 has none"}


def by_hand(noun, **values):
    def drift(consul, live):
        path = f"/v1/acl/{noun}/{live.id}"
        consul.api("PUT", path, consul.api("GET", path) | values)

    return drift


EXAMPLES = [
    Example(
        {
            "kind": "ConsulPolicy",
            "name": "consul-shop",
            "description": "For the ${shop}",
            "rules": 'key "a\\"${b}%{c}" { policy = "read" }\noperator = "read"',
            "datacenters": ["dc1"],
        },
        changes={"description": "For it still", "rules": READ, "datacenters": []},
        drift=by_hand("policy", Rules='kye "" { policy = "write" }'),
        refused=NOT_IN_CLOUDFORMATION,
    ),
    Example(
        {
            "kind": "ConsulRole",
            "name": "consul-web",
            "service_identities": [{"service_name": "web", "datacenters": ["dc1"]}],
            **GRANTS,
        },
        given=POLICIES,
        changes=OTHER_GRANTS,
        drift=by_hand("role", Policies=[]),
        unemulated=NO_NODES,
        refused=NOT_IN_CLOUDFORMATION,
    ),
    Example(
        {
            "kind": "ConsulToken",
            "name": "consul-web",
            "roles": ["consul-first"],
            "service_identities": [{"service_name": "web"}],
            "local": True,
            "secret_id": "5ec2e700-0000-4000-8000-000000000001",
            **GRANTS,
        },
        given=[*POLICIES, *ROLES],
        changes={**OTHER_GRANTS, "roles": ["consul-second"]},
        drift=by_hand("token", Roles=[]),
        unemulated=NO_NODES,
        refused={**NOT_IN_CLOUDFORMATION, "terraform": ("secret_id",)},
    ),
    Example(
        {
            "kind": "ACL",
            "name": "consul-web",
            "rules": [{"key": "shop", "policy": "write"}, {"operator": "read"}],
            "token": "5ec2e700-0000-4000-8000-000000000002",
            "token_type": "client",
        },
        changes={"rules": 'service "web" { policy = "write", intentions = "read" }', "token_type": "management"},
        drift=by_hand("token", ServiceIdentities=[{"ServiceName": "intruder"}]),
        refused={**NOT_IN_CLOUDFORMATION, "terraform": ("token",)},
    ),
]
