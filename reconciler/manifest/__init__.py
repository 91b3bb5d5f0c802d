"""Manifests: from files to a Deployment."""
