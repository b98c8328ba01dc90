"""The configuration file that `filterd init` writes."""

import json
import secrets
from collections.abc import Iterable
from pathlib import Path

from filterd.config.site import DnsSettings

_TEMPLATE = """\
# Written by `filterd init`. `filterd config example` lists every setting.

state: {state}
{values}
policy:
  # Trial mode: spam is tagged, and nothing is held or rejected. Delete this line when you trust the verdicts.
  tag_only: true

site:
  domains: {domains}
  # Mail from outside that uses one of these people's names is tagged.
  protected_names: []

dns:
  # SPF, DKIM and DMARC checks
  enabled: {is_dns_enabled}
  nameservers: {nameservers}

web:
  # For the admin page, at the `http` address
  password: "{password}"
  # For Dovecot, which reports moves into and out of Junk
  report_token: "{report_token}"
"""


def render_config(state: Path, values: dict[str, str], domains: Iterable[str], dns: DnsSettings) -> str:
    """`values` has further top-level settings."""
    return _TEMPLATE.format(
        state=json.dumps(str(state), ensure_ascii=False),
        values="".join(f"{name}: {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items()),
        domains=json.dumps(list(domains)),
        is_dns_enabled=json.dumps(dns.enabled),
        nameservers=json.dumps(list(map(str, dns.nameservers))),
        password=secrets.token_urlsafe(15),
        report_token=secrets.token_hex(24),
    )
