class FilterdError(Exception):
    """An error that the administrator can act on. The command line prints it without a traceback."""
