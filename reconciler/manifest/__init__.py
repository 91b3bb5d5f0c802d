"""Manifests: from files to a Deployment."""

from reconciler.manifest.loader import load

__all__ = ["load"]
