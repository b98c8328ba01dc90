"""Sources of evidence outside the message bytes."""
