"""Answers every request at once with four tokens, so that the client is what limits the rate."""

import json
import re
import select
import socket

_SIZE = re.compile(rb"(?i)content-length: *(\d+)")


def event(value):
    data = f"data: {value if isinstance(value, str) else json.dumps(value)}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


def chunk(**fields):
    head = {"id": "cmpl-0123456789abcdef", "object": "text_completion", "model": "bench"}
    return event(head | fields)


def token(finish=None):
    return chunk(choices=[{"index": 0, "text": " w7", "logprobs": None, "finish_reason": finish}])


REPLY = b"".join(
    [
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
        token() * 3 + token("length"),
        chunk(choices=[], usage={"prompt_tokens": 128, "completion_tokens": 4}),
        event("[DONE]") + b"0\r\n\r\n",
    ]
)
NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"


def answer(peer, unread):
    """Whether the connection is still open."""
    try:
        data = peer.recv(1 << 18)
    except ConnectionError:
        return False
    unread += data
    if (end := unread.find(b"\r\n\r\n")) >= 0:
        size = _SIZE.search(unread, 0, end)
        if len(unread) >= end + 4 + int(size[1] if size else 0):
            peer.sendall(REPLY if b"completions " in unread[:end] else NOT_FOUND)
            unread.clear()
    return bool(data)


def main():
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    poller, peers = select.epoll(), {}
    poller.register(listener, select.EPOLLIN)
    while True:
        for descriptor, _ in poller.poll():
            if descriptor == listener.fileno():
                peer, _ = listener.accept()
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                peers[peer.fileno()] = peer, bytearray()
                poller.register(peer, select.EPOLLIN)
            elif not answer(*peers[descriptor]):
                peers.pop(descriptor)[0].close()


if __name__ == "__main__":
    main()
