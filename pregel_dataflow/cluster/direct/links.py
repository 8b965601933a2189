"""The connections of one party to a span.

ZeroMQ's own thread does the framing, the heartbeats and CURVE's encryption, so none of that waits for Python.
All parties to a span use one pair of keys. CURVE's handshake proves that a caller has the secret half of the key that
it presents. ZeroMQ then asks us, by its authentication protocol (ZAP, RFC 27), whether that key may connect.
"""

from __future__ import annotations

import math
import os
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from pregel_dataflow.cluster import wire
from pregel_dataflow.cluster.interface import SpanBroken, SpanNotStarted
from pregel_dataflow.spark import addresses
from pregel_dataflow.spark.failures import NO_DESCRIPTORS

_PACKET_BYTES = 1 << 22
"""A heartbeat waits behind one packet at most."""
_FAILURES = zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED
_OWN_DESCRIPTORS = 24
"""ZeroMQ needs at most this many file descriptors for its threads, our sockets and the connection to the leader."""
_ASK_RECEIPT, _RECEIPT = b"?", b"!"
"""A sender asks for a receipt to learn that its peer has taken all earlier packets from the queue."""
_CLOSING_SECONDS = 5
_ZAP_ENDPOINT = "inproc://zeromq.zap.01"
"""Where ZeroMQ looks for an authenticator. If there is none, it admits every caller."""


@dataclass(frozen=True)
class SpanSettings:
    """What all parties to a span are given."""

    ports: Sequence[int] | None
    meeting_seconds: float
    connect_seconds: float
    silence_seconds: float
    idle_seconds: float
    keys: tuple[bytes, bytes] = field(default_factory=zmq.curve_keypair, repr=False)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Links:
    """One party's sockets. A peer is named by its address if we called it, and by ZeroMQ's id if it called us.

    ZeroMQ's queues have no limit, since a full one would hold up heartbeats. So `send` itself waits for a slow peer.
    """

    def __init__(self, settings: SpanSettings) -> None:
        require_descriptors(_OWN_DESCRIPTORS)
        self.bytes_sent, self._settings = 0, settings
        self._context = zmq.Context()
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind(_ZAP_ENDPOINT)
        self._listener, self._caller = self._socket(), self._socket()
        self._listener.zap_domain = b"span"
        self._listener.curve_server, self._listener.curve_secretkey = True, settings.keys[1]
        self._caller.curve_publickey, self._caller.curve_secretkey = settings.keys
        self._caller.curve_serverkey = settings.keys[0]
        self._events = self._caller.get_monitor_socket(_FAILURES | zmq.EVENT_HANDSHAKE_SUCCEEDED)
        self._called: set[bytes] = set()
        self._arriving: dict[bytes, wire.Received] = defaultdict(wire.Received)
        self._arrived: deque[tuple[bytes, wire.Received]] = deque()
        self._poller = zmq.Poller()
        for socket in (self._authenticator, self._listener, self._caller, self._events):
            self._poller.register(socket, zmq.POLLIN)

    def listen(self, host: str, connections: int = 0) -> Address:
        """Opens a port and returns its address. `connections` is how many this party is known to accept."""
        require_descriptors(1 + connections)
        ports, problem = self._settings.ports, None
        for port in random.SystemRandom().sample(ports, len(ports)) if ports else [0]:
            try:
                self._listener.ipv6 = ":" in (found := addresses.resolved(host))
                self._listener.bind(f"tcp://{Address(found, port)}")
                return Address(found, int(self._listener.last_endpoint.rpartition(b":")[2]))  # type: ignore[union-attr,arg-type]
            except (zmq.ZMQError, OSError) as error:
                problem = error.strerror
        raise SpanNotStarted(
            f"no port{f' from {ports[0]} to {ports[-1]}' if ports else ''} could be opened on {host}: {problem}"
        )

    def connect(self, peers: Sequence[Address]) -> list[bytes]:
        """Connects to the peers, and returns their names once all handshakes have succeeded."""
        names = [str(peer).encode() for peer in peers]
        for peer, name in zip(peers, names, strict=True):
            self._caller.ipv6, self._caller.connect_routing_id = ":" in peer.host, name
            self._caller.connect(f"tcp://{peer}")
        self._called.update(names)
        waiting, deadline = (
            len(names),
            time.monotonic() + self._settings.connect_seconds + self._settings.silence_seconds,
        )
        while waiting:
            # The peers connect to us at the same time, and their handshakes wait for our authenticator.
            ready, _, _ = zmq.select([self._authenticator, self._events], [], [], max(deadline - time.monotonic(), 0))
            if not ready:
                raise SpanNotStarted(f"{waiting} of a task's {len(names)} connections neither opened nor failed")
            if self._authenticator in ready:
                self._authenticate()
            elif (event := recv_monitor_message(self._events))["event"] & _FAILURES:
                raise SpanNotStarted(f"a task could not connect to {_peer_in(event)}")
            else:
                waiting -= 1
        return names

    def send(self, name: bytes, value: Any, window: float = math.inf) -> None:
        """Sends a value. After each `window` bytes of its attachments, it waits until the peer has taken them."""
        unconfirmed = 0
        for packet in wire.packets(value, 0, limit=_PACKET_BYTES):
            self._send(name, packet)
            self.bytes_sent += len(packet)
            unconfirmed += len(packet) * wire.is_attachment(packet)
            if unconfirmed > window:
                self._send(name, _ASK_RECEIPT)
                while self._take_packet(None) != (name, _RECEIPT):
                    pass
                unconfirmed = 0

    def probe(self, name: bytes) -> None:
        self._send(name, b"")

    def receive(self, seconds: float | None = None) -> tuple[bytes, Any] | None:
        """Returns the next sender and value, or None on a timeout. Raises if a connection that we made is lost."""
        while not self._arrived:
            if not self._take_packet(seconds):
                return None
        name, received = self._arrived.popleft()
        return name, received.values()[0][1]

    def _take_packet(self, seconds: float | None) -> tuple[bytes, bytes] | None:
        """Handles the next packet, and returns it with its sender, or None on a timeout."""
        while ready := [socket for socket, _ in self._poller.poll(None if seconds is None else int(1000 * seconds))]:
            if self._authenticator in ready:
                self._authenticate()
                continue
            if ready == [self._events]:
                raise SpanBroken(f"lost the connection to {_peer_in(recv_monitor_message(self._events))}")
            name, packet = ready[0].recv(), ready[0].recv()
            if packet == _ASK_RECEIPT:
                self._send(name, _RECEIPT)
            elif packet and packet != _RECEIPT:
                self._arriving[name].add(packet)
                if wire.is_last(packet):
                    self._arrived.append((name, self._arriving.pop(name)))
            return name, packet
        return None

    def close(self) -> None:
        if not self._caller.closed:
            self._caller.disable_monitor()
            # Rarely, ZeroMQ never ends a context whose sockets are all closed. A task must not wait for that.
            ending = threading.Thread(target=self._context.destroy, args=(0,), name="pregel links", daemon=True)
            ending.start()
            ending.join(_CLOSING_SECONDS)

    def _authenticate(self) -> None:
        """Answers one ZAP request. pyzmq's own authenticator would need a thread and an event loop in every task."""
        version, request, _domain, _address, _name, *credentials = self._authenticator.recv_multipart()
        is_party = credentials == [b"CURVE", z85.decode(self._settings.keys[0])]
        self._authenticator.send_multipart([version, request, b"200" if is_party else b"400", b"", b"", b""])

    def _send(self, name: bytes, packet: bytes) -> None:
        socket = self._caller if name in self._called else self._listener
        try:
            socket.send(name, zmq.SNDMORE)
            socket.send(packet, copy=False)
        except zmq.ZMQError as error:
            raise SpanBroken(f"lost the connection to {name.decode() if name in self._called else 'a task'}") from error

    def _socket(self) -> zmq.Socket[bytes]:
        socket, settings = self._context.socket(zmq.ROUTER), self._settings
        socket.router_mandatory, socket.sndhwm, socket.rcvhwm, socket.backlog = True, 0, 0, 4096
        socket.reconnect_ivl = -1  # a new connection would hide what the old one lost
        socket.maxmsgsize = 2 * _PACKET_BYTES
        socket.connect_timeout, socket.handshake_ivl = (
            int(1000 * settings.connect_seconds),
            int(1000 * settings.silence_seconds),
        )
        socket.heartbeat_ivl, socket.heartbeat_timeout = (
            int(100 * settings.silence_seconds),
            int(1000 * settings.silence_seconds),
        )
        return socket


def require_descriptors(count: int) -> None:
    """Raises unless `count` file descriptors are free. ZeroMQ would hang or abort the process if it ran out."""
    with ExitStack() as opened:
        try:
            for _ in range(count):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            raise SpanNotStarted(f"{NO_DESCRIPTORS} ({error.strerror}), so raise `ulimit -n`") from None


def _peer_in(event: Any) -> str:
    return str(event["endpoint"].decode().removeprefix("tcp://"))
