"""HTML and CSS as they are rendered."""
