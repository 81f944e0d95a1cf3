"""Fewer acknowledgements, over real connections."""

import select
import socket
import time
from contextlib import ExitStack

import pytest

from tokendyno.load.timing.acks import Acks
from tokendyno.load.timing.connection import LINUX, Connection
from tokendyno.load.timing.exchange import Exchange
from tokendyno.load.timing.pacing import Call

pytestmark = [pytest.mark.alone, pytest.mark.skipif(not LINUX, reason="it needs Linux")]


def delays_after_a_trial(nagle):
    """Whether the streams that were not on trial now acknowledge less."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        connections = [
            Connection((socket.AF_INET, listener.getsockname()), None, 0) for _ in range(64)
        ]
        for connection in connections:
            stack.enter_context(connection.sock)
            connection.exchange = Exchange(Call(0, 0, 0, None), b"", 99, 0, 0)
        first, server = connections[0], stack.enter_context(listener.accept()[0])
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, not nagle)
        acks, paces = Acks(), dict.fromkeys(connections, 0.002)
        acks.thin(paces)
        for _ in range(8):
            server.send(b"x" * 200)
            select.select([first.sock], [], [], 10)
            first.sock.recv(1000)
            first.exchange.reply.times.append(time.time())
        acks.thin(paces)
        return all(connection.delays_acks() for connection in connections)


def test_a_server_that_waits_for_each_acknowledgement_keeps_getting_them():
    assert not delays_after_a_trial(nagle=True)


def test_one_that_does_not_gets_fewer():
    # A pause of this process fails a trial too.
    assert any(delays_after_a_trial(nagle=False) for _ in range(5))
