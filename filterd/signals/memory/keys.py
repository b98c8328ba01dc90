"""The hashes under which the store keeps senders. Changing one orphans the stored rows."""

from functools import lru_cache
from hashlib import blake2b

from filterd.common.ip_addresses import get_client_network


def compute_key(kind: str, value: str) -> int:
    digest = blake2b(f"{kind}\0{value}".encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def compute_correspondent_key(address: str) -> int:
    return compute_key("correspondent", address)


def compute_thread_key(message_id: str, registrable_domain: str) -> int:
    return compute_key("thread", f"{registrable_domain}\0{message_id}")


@lru_cache(maxsize=4096)
def compute_network_key(client_address: str) -> int | None:
    """Return None unless `client_address` is public."""
    return compute_key("network", network) if (network := get_client_network(client_address)) else None
