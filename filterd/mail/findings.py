"""Defects and obfuscation found during parsing. They become indicators, under the same names."""

from collections import defaultdict

Findings = defaultdict[str, float]


def create_findings() -> Findings:
    return defaultdict(float)
