"""Sending mail to the next hop: relayed messages, releases and digests."""
