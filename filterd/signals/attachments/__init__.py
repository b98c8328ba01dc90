"""Reading attachments: cheap checks in this process, and format libraries in a subprocess with resource limits."""
