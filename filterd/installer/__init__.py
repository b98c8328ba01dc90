"""`filterd init`: inspecting the host, and the steps that connect its mail server to filterd."""
