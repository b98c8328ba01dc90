"""Why a message got its verdict, in sentences. `filterd explain` and the web pages show the same result."""
