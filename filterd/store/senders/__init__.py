"""What the site remembers about senders, under 64-bit hashes: correspondents, threads and reputations."""
