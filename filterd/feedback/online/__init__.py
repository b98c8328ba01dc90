"""Online learning: a linear correction to the active model, computed from the store's reports and sampled traffic."""
