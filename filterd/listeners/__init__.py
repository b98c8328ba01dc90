"""The mail protocols: a codec without sockets and a connection class for each."""
