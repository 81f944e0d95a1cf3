"""A tiny server that answers any request with what its process was given, as JSON.

`GET /read/PATH` adds a file's text. It needs so little that it runs in a nearly empty container.
"""

import json
import os
import socket
import sys

GREETING = "unpatched"


def text_of(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return None


def serve(host, port):
    with socket.create_server((host, port)) as listener:
        print("listening", flush=True)
        while True:
            connection, _ = listener.accept()
            with connection:
                words = connection.recv(65536).decode().split()
                path = words[1] if words else ""
                shm = os.statvfs("/dev/shm") if os.path.isdir("/dev/shm") else None
                seen = {
                    "greeting": GREETING,
                    "argv": sys.argv[3:],
                    "env": dict(os.environ),
                    "cwd": os.getcwd(),
                    "pid": os.getpid(),
                    "cores": sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else None,
                    "shm": shm and shm.f_blocks * shm.f_frsize,
                    "text": text_of(path[5:]) if path.startswith("/read/") else None,
                }
                if words:
                    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(seen).encode())


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
