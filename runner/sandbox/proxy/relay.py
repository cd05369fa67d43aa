"""The relay, for an image that has Python. relay.rs describes the frames."""

from __future__ import annotations

import contextlib
import itertools
import queue
import socket
import struct
import sys
import threading

answers: dict[int, queue.Queue[bytes]] = {}
numbers = itertools.count(1)
turn = threading.RLock()


def frame(number: int, data: bytes) -> None:
    with turn:
        sys.stdout.buffer.write(struct.pack("!II", number, len(data)) + data)
        sys.stdout.buffer.flush()


def pass_requests(number: int, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for data in iter(lambda: client.recv(65536), b""):
            frame(number, data)
    frame(number, b"")


def pass_answers(number: int, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for data in iter(answers[number].get, b""):
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)
    del answers[number]


def accept(listener: socket.socket) -> None:
    while True:
        client, _ = listener.accept()
        with turn:
            number = next(numbers)
            answers[number] = queue.Queue()
            frame(number, struct.pack("!H", listener.getsockname()[1]))
        for direction in pass_requests, pass_answers:
            threading.Thread(target=direction, args=(number, client), daemon=True).start()


for port in sys.argv[1:]:
    with contextlib.suppress(OSError):
        server = socket.socket()
        server.bind(("127.0.0.1", int(port)))
        server.listen(256)
        threading.Thread(target=accept, args=(server,), daemon=True).start()
open("/tmp/.proctor-relay", "w").close()
for head in iter(lambda: sys.stdin.buffer.read(8), b""):
    addressee, length = struct.unpack("!II", head)
    answers.get(addressee, queue.Queue()).put(sys.stdin.buffer.read(length))
