"""Puts each request together from parts that were made before the load."""

from tokendyno.load.phases import Phase
from tokendyno.load.spool import Wording
from tokendyno.load.stream.reply import Reply
from tokendyno.load.timing.pacing import Call
from tokendyno.load.timing.setup import Setup


class Requests:
    def __init__(self, setup: Setup, phase: Phase) -> None:
        self._setup, self._phase = setup, phase
        self._replies: dict[int, list[bytes]] = {}  # Of each conversation that will go on.

    def write(self, call: Call) -> tuple[bytes, int]:
        """A call's bytes, and the tokens that they ask for."""
        setup, phase, ticket = self._setup, self._phase, call.ticket
        conversation = phase.conversation(ticket)
        cap, head = conversation.turns[call.turn].output_tokens, setup.head
        if conversation.wording is None:
            assert setup.form
            body = setup.form.body(phase, ticket, call.turn, cap)
        else:
            assert setup.spool
            wording = setup.spool.get(conversation.wording, Wording)
            replies = self._replies.pop(ticket, [])
            if call.turn + 1 < len(conversation.turns):
                self._replies[ticket] = replies
            body = wording.body(phase.mark(ticket), replies, cap)
            head = setup.chat_head if wording.is_chat else head
        return b"%b%d\r\n\r\n%b" % (head, len(body), body), cap

    def answered(self, call: Call, reply: Reply) -> None:
        if call.ticket in self._replies:
            self._replies[call.ticket].append(reply.content)
