"""The libraries that direct exchange could stand on: a message and its echo, between two processes on loopback."""

import multiprocessing
import statistics
import threading
from functools import partial
from multiprocessing import connection

import pyarrow as pa
import zmq
from pyarrow import flight

from benchmarks.timing import timed


def standard_server(ready):
    with connection.Listener(("127.0.0.1", 0), authkey=b"key") as listener:
        ready.put(listener.address)
        peer = listener.accept()
        while True:
            peer.send_bytes(peer.recv_bytes())


def standard_client(address):
    peer = connection.Client(address, authkey=b"key")
    return lambda data: (peer.send_bytes(data), peer.recv_bytes())[1]


def zmq_server(encrypted, ready):
    public, secret = zmq.curve_keypair()
    socket = zmq.Context.instance().socket(zmq.DEALER)
    if encrypted:
        socket.curve_secretkey, socket.curve_server = secret, True
    ready.put((socket.bind_to_random_port("tcp://127.0.0.1"), encrypted and public))
    while True:
        socket.send(socket.recv(copy=False), copy=False)


def zmq_client(address):
    (port, key), socket = address, zmq.Context.instance().socket(zmq.DEALER)
    if key:
        socket.curve_serverkey, (socket.curve_publickey, socket.curve_secretkey) = key, zmq.curve_keypair()
    socket.connect(f"tcp://127.0.0.1:{port}")
    return lambda data: (socket.send(data, copy=False), socket.recv(copy=False))[1]


class Echo(flight.FlightServerBase):
    def do_exchange(self, context, descriptor, reader, writer):
        for chunk in reader:
            writer.write_metadata(chunk.app_metadata)


def flight_server(ready):
    server = Echo("grpc://127.0.0.1:0")
    ready.put(server.port)
    threading.Event().wait()


def flight_client(port):
    client = flight.connect(f"grpc://127.0.0.1:{port}")
    writer, reader = client.do_exchange(flight.FlightDescriptor.for_command(b""))
    return lambda data, _=client: (writer.write_metadata(pa.py_buffer(data)), reader.read_chunk().app_metadata)[1]


def sockets(scale, repeats):
    """The candidates for direct exchange."""
    print("| Library | 200 bytes and back | 4 MB and back |")
    context = multiprocessing.get_context("spawn")
    for name, serve, connect in [
        ("multiprocessing.connection", standard_server, standard_client),
        ("Arrow Flight", flight_server, flight_client),
        ("pyzmq", partial(zmq_server, False), zmq_client),
        ("pyzmq, encrypted", partial(zmq_server, True), zmq_client),
    ]:
        (server := context.Process(target=serve, args=[ready := context.Queue()], daemon=True)).start()
        echo, cells = connect(ready.get()), []
        for size, count in ((200, 300 * repeats), (4_000_000, 20 * repeats)):
            rounds = [timed(partial(echo, bytes(size))) for _ in range(count)]
            assert all(len(answer) == size for _, answer in rounds)
            cells.append(f"{1000 * statistics.median(seconds for seconds, _ in rounds):.3g} ms")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        del echo
        server.kill()
