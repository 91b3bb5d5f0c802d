"""cfn-lint's judgement of a CloudFormation template."""

import json
from pathlib import Path

from cfnlint.api import lint


def lint_template(template, region="us-east-1"):
    """The errors and warnings, as lines, for a path, a mapping or text. A clean template gives []."""
    if isinstance(template, Path):
        template = template.read_text(encoding="utf-8")
    matches = lint(template if isinstance(template, str) else json.dumps(template), regions=[region])
    return [
        f"{match.rule.id} {'/'.join(map(str, getattr(match, 'path', [])))}: {match.message}"
        for match in matches
        if match.rule.severity in ("error", "warning")
    ]
