"""Checks that need DNS: SPF, DKIM, DMARC and blocklists."""
