"""CIDR blocks: their one written form, and which of them overlap."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network, ip_interface, ip_network
from typing import Any, TypeVar

from reconciler.engine import Check, has_references, matches
from reconciler.engine.references import parse

_T = TypeVar("_T")
Network = IPv4Network | IPv6Network
PREFIX_LIST = matches(r"pl-[0-9a-f]+", "a prefix list's id")
_EXAMPLES = {0: "10.0.0.0/16 or 2001:db8::/64", 4: "10.0.0.0/16", 6: "2001:db8::/64"}


def cidr_block(version: int = 0, shortest: int = 0, longest: int = 128) -> Check:
    """A check on a block, or a list of them. AWS would silently widen one that has host bits set."""

    def check(value: Any) -> Any:
        if isinstance(value, list):
            return [check(each) for each in value]
        try:
            address = ip_interface(value)
        except ValueError:
            address = None
        if address is None or "%" in value or version not in (0, address.version):
            raise ValueError(f"must be a CIDR block such as {_EXAMPLES[version]}")
        block, alone = address.network, f"{address.ip}/{address.max_prefixlen}"
        if not value.partition("/")[2].isdecimal():
            raise ValueError(f"needs a prefix length: {alone} is that address alone")
        if address.ip != block.network_address:
            raise ValueError(f"has host bits set: write {block} for the whole range, or {alone} for that address")
        if not shortest <= block.prefixlen <= longest:
            raise ValueError(f"must be between a /{shortest} and a /{longest}")
        return str(block)

    return Check(check)


def network(text: str | None) -> Network | None:
    """The block that checked text stands for, unless it waits on a reference."""
    return ip_network(text, strict=False) if text and not has_references(text) else None


def contains(outer: Network, inner: Network) -> bool:
    return outer.prefixlen <= inner.prefixlen and inner.network_address in outer


def overlaps(blocks: Iterable[tuple[Network, _T]]) -> Iterator[tuple[_T, _T]]:
    """Each block that lies within another, as (the widest such other, it). Blocks nest or are apart, so sort once."""
    widest: tuple[Network, _T] | None = None
    for block, owner in sorted(blocks, key=lambda each: (each[0].version, each[0])):
        if widest and contains(widest[0], block):
            yield widest[1], owner
        else:
            widest = block, owner


def is_ipv6(text: str) -> bool:
    """Of a block that may hold references, whose outputs are called after their family."""
    parts = parse(text) if has_references(text) else [text]
    return any(":" in part if isinstance(part, str) else "ipv6" in part.attribute.lower() for part in parts)


def is_world(text: str | None) -> bool:
    """Whether a block is the whole internet, or so wide a part of it that two or four of them would be."""
    block = network(text)
    return block is not None and block.prefixlen <= 3
