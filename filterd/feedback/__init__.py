"""Reports of mistakes, and the corrections that follow from them at once."""
