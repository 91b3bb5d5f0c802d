"""Route 53 kinds."""

from reconciler.tasks.route53 import files as files  # registers the renderers
from reconciler.tasks.route53.association import DNSZoneAssociation
from reconciler.tasks.route53.record import DNSRecord
from reconciler.tasks.route53.record_fields import Alias, Geolocation
from reconciler.tasks.route53.zone import DNSZone

__all__ = ["Alias", "DNSRecord", "DNSZone", "DNSZoneAssociation", "Geolocation"]
