"""Parses bash exactly, or refuses.

`shell.syntax` reads any text as well as it can, and may regroup lists, pipes and here-documents.
That suits a search for names, but a walk that took a wrong turn would miss a change.
"""

import re
from functools import lru_cache

from tokendyno.shell.walk.nodes import (
    AndOr,
    Assign,
    CaseOf,
    Code,
    For,
    If,
    Node,
    Not,
    Parameter,
    Pipeline,
    Redirect,
    Redirected,
    Simple,
    Statements,
    Subshell,
    Test,
    While,
    Word,
)
from tokendyno.shell.walk.scanner import BARE, DOCUMENT, REGEX, Scanner

DECLARATIONS = ("local", "export", "declare", "typeset", "readonly")
_SPACE = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_LINES = re.compile(r"(?:\s+|\\\n|#[^\n]*)*")
_ENDS_BLOCK = re.compile(r"(?:then|elif|else|fi|do|done|esac|\})(?![^\s;&|)<>])|\)|;[;&]|\Z")
_ENDS_COMMAND = re.compile(r"[\n;|)]|&(?!>)|\Z")
_OPENS = re.compile(
    r"(?:if|while|until|for|case|\{|\[\[|!|time|select|coproc)(?=[\s(])|\(\(?"
    r"|function[ \t]+(?P<keyword>[\w:.-]+)(?:[ \t]*\([ \t]*\))?|(?P<name>[\w:.-]+)[ \t]*\([ \t]*\)"
)
_JOINS = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_REDIRECT = re.compile(r"(?:\d+|\{\w+\})?(?:<<<|<<-?|&>>?|>>|[<>]&|>\||<>|[<>](?!\())")
_ASSIGNED = re.compile(r"[A-Za-z_]\w*(?=(?:\[[^\n=]*?\])?\+?=)", re.ASCII)
_DELIMITER = re.compile(r"""(["'\\]?)([\w.-]+)["']?""")
_NAME = re.compile(r"\w+")
_UNARY = re.compile(r"-[a-zA-Z](?=\s)")
_BINARY = re.compile(r"(?:==|!=|=~|=|-(?:eq|ne|lt|le|gt|ge|nt|ot|ef))(?=\s)|[<>]")
_NOT = re.compile(r"!(?=[\s(])")
_NOTHING = Statements([])
_functions: dict[tuple[str, str], Code] = {}  # One that two revisions share is the same object.


@lru_cache(maxsize=4096)
def parse(text: str, file: str) -> Code:
    """Raises Unfollowable."""
    parser = _Parser(text, file)
    body = parser.block()
    if parser.at < len(text):
        raise parser.lost()
    return Code("", body, text, file)


class _Parser(Scanner):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self._documents: list[tuple[Redirect, re.Match[str]]] = []  # They start on the next line.

    def block(self) -> Statements:
        statements = []
        while self._skip_lines() and not _ENDS_BLOCK.match(self.text, self.at):
            statement = self._and_or()
            if self.skip("&"):
                statement = Subshell(statement, in_background=True)
            elif not self.text.startswith((";;", ";&"), self.at):
                self.skip(";")
            statements.append(statement)
        return Statements(statements)

    def _skip_lines(self) -> bool:
        if self._documents:
            self.take(_SPACE)
            if self.skip("\n"):
                self._read_documents()
        self.take(_LINES)
        return True

    def _read_documents(self) -> None:
        waiting, self._documents = self._documents, []
        for redirect, delimiter in waiting:
            tabs = "\t*" if redirect.operator.endswith("-") else ""
            last = re.compile(rf"(?m)^{tabs}{re.escape(delimiter[2])}$").search(self.text, self.at)
            if not last:
                raise self.lost()
            text, self.at = self.text[self.at : last.start()], min(last.end() + 1, len(self.text))
            text = re.sub(r"(?m)^\t+", "", text) if tabs else text
            redirect.word = text if delimiter[1] else _Parser(text, self.file).parts(DOCUMENT, True)

    def _and_or(self) -> Node:
        node = self._pipeline()
        while joint := self.take(_JOINS):
            self._skip_lines()
            node = AndOr(node, joint[0] == "&&", self._pipeline())
        return node

    def _pipeline(self) -> Node:
        stages = [self._command()]
        while self.take(_PIPE):
            self._skip_lines()
            stages.append(self._command())
        return Pipeline(stages) if len(stages) > 1 else stages[0]

    def _command(self) -> Node:
        if not (opening := self.take(_OPENS)):
            return self._simple()
        self._skip_lines()
        if name := opening["name"] or opening["keyword"]:
            body = self._command()
            text = self.text[opening.start() : self.at]
            is_whole = not self._documents
            function = Code(name, body, text if is_whole else self.text, self.file)
            return _functions.setdefault((text, self.file), function) if is_whole else function
        node, redirects = self._compound(opening[0]), []
        while self.take(_SPACE) and (operator := self.take(_REDIRECT)):
            redirects.append(self._redirect(operator[0]))
        return Redirected(node, redirects) if redirects else node

    def _compound(self, opening: str) -> Node:
        match opening:
            case "if":
                return self._if()
            case "while" | "until":
                condition = self.block()
                return While(Not(condition) if opening == "until" else condition, self._loop_body())
            case "for":
                return self._counting_for() if self.skip("((") else self._for()
            case "case":
                return self._case()
            case "{":
                return self._block_until("}")
            case "(":
                return Subshell(self._block_until(")"))
            case "((":
                return self.arithmetic()
            case "[[":
                test = self._test("||")
                self.expect("]]")
                return test
            case "!":
                return Not(self._pipeline())
            case "time":
                return self._pipeline()
        raise self.lost()

    def _block_until(self, end: str) -> Statements:
        body = self.block()
        self.expect(end)
        return body

    def _if(self) -> If:
        condition, then = self._block_until("then"), self.block()
        if self.skip("elif"):
            return If(condition, then, self._if())
        otherwise = self.block() if self.skip("else") else _NOTHING
        self.expect("fi")
        return If(condition, then, otherwise)

    def _loop_body(self) -> Statements:
        self.take(_SPACE)
        self.skip(";")
        self._skip_lines()
        self.expect("do")
        return self._block_until("done")

    def _for(self) -> For:
        if not (name := self.take(_NAME)):
            raise self.lost()
        self._skip_lines()
        if not self.skip("in"):
            return For(name[0], [(Parameter("@", quoted=True),)], self._loop_body())
        words = []
        while self.take(_SPACE) and not _ENDS_COMMAND.match(self.text, self.at):
            words.append(self.word())
        return For(name[0], words, self._loop_body())

    def _counting_for(self) -> Statements:
        start = self.at
        self.arithmetic()
        texts = self.text[start : self.at - 2].split(";")
        if len(texts) != 3:
            raise self.lost()
        first, condition, step = (
            _Parser(f"{t.strip() or 1}))", self.file).arithmetic() for t in texts
        )
        return Statements([first, While(condition, self._loop_body(), step)])

    def _case(self) -> CaseOf:
        subject, arms = self.word(), list[tuple[list[Word], Node]]()
        self._skip_lines()
        self.expect("in")
        while self._skip_lines() and not self.skip("esac"):
            self.skip("(")
            patterns: list[Word] = []
            while self.take(_SPACE) and (not patterns or self.skip("|")):
                self.take(_SPACE)
                patterns.append(self.word())
            self.expect(")")
            arms.append((patterns, self.block()))
            self.skip(";;")
        return CaseOf(subject, arms)

    def _test(self, joint: str) -> Node:
        def operand() -> Node:
            return self._test("&&") if joint == "||" else self._comparison()

        node = operand()
        while self._skip_lines() and self.skip(joint):
            node = AndOr(node, joint == "&&", operand())
        return node

    def _comparison(self) -> Node:
        self._skip_lines()
        if self.take(_NOT):
            return Not(self._comparison())
        if self.skip("("):
            inner = self._test("||")
            self.expect(")")
            return inner
        if operator := self.take(_UNARY):
            self.take(_SPACE)
            return Test(operator[0], (self.word(),))
        left = self.word()
        self.take(_SPACE)
        if not (operator := self.take(_BINARY)):
            return Test("-n", (left,))
        self.take(_SPACE)
        return Test(operator[0], (left, self.parts(REGEX if operator[0] == "=~" else BARE)))

    def _simple(self) -> Node:
        command, redirects = Simple([], []), []
        takes_assignments = True
        while self.take(_SPACE) and not _ENDS_COMMAND.match(self.text, self.at):
            if operator := self.take(_REDIRECT):
                redirects.append(self._redirect(operator[0]))
            elif takes_assignments and (name := self.take(_ASSIGNED)):
                assignment = self._assignment(name[0])
                (command.words or command.assignments).append(assignment)
            else:
                command.words.append(self.word())
                takes_assignments = command.words[0] in DECLARATIONS
        if not (command.words or command.assignments or redirects):
            raise self.lost()
        return Redirected(command, redirects) if redirects else command

    def _assignment(self, name: str) -> Assign:
        subscript, appends = self.index(), self.skip("+")
        self.expect("=")
        if not self.skip("("):
            return Assign(name, subscript, appends, self.parts(BARE))
        items = []
        while self._skip_lines() and not self.skip(")"):
            items.append(self.word())
        return Assign(name, subscript, appends, items)

    def _redirect(self, operator: str) -> Redirect:
        self.take(_SPACE)
        if operator.lstrip("0123456789") not in ("<<", "<<-"):
            return Redirect(operator, self.word())
        if not (delimiter := self.take(_DELIMITER)):
            raise self.lost()
        redirect = Redirect(operator, "")
        self._documents.append((redirect, delimiter))
        return redirect
