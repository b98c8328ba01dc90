"""The model file, scoring and hot loading."""
