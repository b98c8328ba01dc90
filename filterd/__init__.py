"""A spam-filter daemon that learns from your own mail folders."""

from filterd.common.extensions import install_extension_finder

__version__ = "0.2.0"

install_extension_finder()
