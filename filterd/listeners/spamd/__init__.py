"""The spamd protocol."""
