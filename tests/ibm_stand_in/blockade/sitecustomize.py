"""Blocks name lookups and all connections but the stand-in's. On PYTHONPATH, it does so from the start."""

import os
import socket

HOST, PORT_VARIABLE = "127.0.0.1", "RHOLINK_STAND_IN_PORT"


class Blocked(BaseException):
    """Not an Exception, so that no library can swallow it."""


def block(assign=setattr):
    """Lets through the port that the environment names at the time of each call."""

    def guarded(original, address_of):
        def call(*arguments, **options):
            address = address_of(*arguments)
            if address is not None and tuple(address[:2]) != (HOST, int(os.environ.get(PORT_VARIABLE, -1))):
                raise Blocked(f"Only the stand-in may be reached, not {address}.")
            return original(*arguments, **options)

        return call

    def on_the_network(sock, *arguments):
        return None if sock.family == socket.AF_UNIX else arguments[-1]

    for name in ("connect", "connect_ex", "sendto"):
        assign(socket.socket, name, guarded(getattr(socket.socket, name), on_the_network))
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        assign(socket, name, guarded(getattr(socket, name), lambda *arguments: arguments))


if __name__ == "sitecustomize" and PORT_VARIABLE in os.environ:
    block()
