"""Passes frames between two interfaces, each some seconds late."""

import contextlib
import queue
import socket
import sys
import threading
import time

ALL_PROTOCOLS, SOL_PACKET, PACKET_VNET_HDR = 3, 263, 15


def tap(interface):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS))
    end.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)  # veth leaves checksums and segments for later
    end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
    end.bind((interface, ALL_PROTOCOLS))
    return end


def take(source, frames, seconds):
    while True:
        frame, (_, _, kind, *_) = source.recvfrom(1 << 17)
        if kind != socket.PACKET_OUTGOING:
            frames.put((time.monotonic() + seconds, frame))


def give(target, frames):
    for due, frame in iter(frames.get, None):
        time.sleep(max(due - time.monotonic(), 0))
        with contextlib.suppress(OSError):  # a link may lose frames
            target.send(frame)


if __name__ == "__main__":
    ends = [tap(name) for name in sys.argv[1:3]]
    for source, target in (ends, ends[::-1]):
        threading.Thread(target=take, args=[source, frames := queue.SimpleQueue(), float(sys.argv[3])]).start()
        threading.Thread(target=give, args=[target, frames]).start()
    print(flush=True)
