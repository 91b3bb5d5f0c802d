"""Real parts on loopback for the tests and the benchmark. tests/conftest.py turns them into fixtures."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
