"""MIME structure, and the parts that are displayed."""
