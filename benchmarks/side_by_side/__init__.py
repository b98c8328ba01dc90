"""What `python -m benchmarks` runs: filterd beside rspamd, SpamAssassin and bogofilter."""
