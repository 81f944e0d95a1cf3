"""Server-sent events, as the HTML standard defines them: bytes in, events out."""

import codecs

EVENT_LIMIT = 4 << 20


class TooLarge(Exception):
    pass


class EventReader:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._kind = b""
        self._after_cr = False
        self._first_line = True

    @property
    def between_events(self) -> bool:
        return not (self._line or self._data or self._kind or self._after_cr)

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """The (kind, data) of each event that these bytes complete."""
        if data.startswith(b"data: ") and data.endswith(b"\n\n") and self.between_events:
            # Whole events of one line each, as nearly all are, need no reading by lines.
            plain = data[6:-2].split(b"\n\ndata: ")
            if data.count(b"\n") == 2 * len(plain) and 13 not in data and len(data) <= EVENT_LIMIT:
                self._first_line = False
                return [(b"", each) for each in plain]
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        lines = data.splitlines()
        unfinished = lines.pop() if data and not data.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        if lines and self._first_line:
            lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            self._first_line = False
        self._line += unfinished
        events = []
        for line in lines:
            if line:
                self._field(line)
                continue
            if self._data:
                events.append((self._kind, b"\n".join(self._data)))
            self._data, self._size, self._kind = [], 0, b""
        if self._size + len(self._line) > EVENT_LIMIT:
            raise TooLarge(f"a line or an event ran past the limit of {EVENT_LIMIT >> 20} MiB")
        return events

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            self._kind = value
        elif name in (b"data", b"error"):
            self._data.append(value)
            self._size += len(line)
            if name == b"error":  # Not in the standard: older llama.cpp reports errors so.
                self._kind = name
