"""Sender memory: the correspondents of the site, and the reputation of senders."""
