import argparse
import resource
import signal

from filterd.cli.arguments import add_listener_arguments, load_daemon_settings
from filterd.common.files import create_private_directory
from filterd.daemon.supervisor import Supervisor
from filterd.listeners.sockets import open_listening_socket


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listener_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = load_daemon_settings(arguments)
    if not settings.store:
        create_private_directory(settings.state)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # From here on, signals and clients wait their turn: the workers' slow imports come after the sockets are open.
    signals = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    sockets = {
        name: open_listening_socket(name, address, settings.socket_group)
        for name, address in settings.listeners.items()
    }
    Supervisor(settings, sockets, signals, lambda: load_daemon_settings(arguments)).run()
