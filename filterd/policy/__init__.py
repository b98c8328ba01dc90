"""The decide stage: from a score and an envelope to each recipient's action."""
