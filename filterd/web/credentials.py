"""Comparing passwords and tokens."""

import hmac


def matches_secret(given: str, secret: str | None) -> bool:
    """Compare in constant time. An unset `secret` matches nothing."""
    return secret is not None and hmac.compare_digest(given.encode(errors="replace"), secret.encode())
