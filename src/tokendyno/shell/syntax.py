"""Reads a shell script with tree-sitter, never running it: its code, commands and variables."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_QUERY = """
(comment) @comment
[(string) (raw_string) (ansi_c_string) (heredoc_body) (expansion)] @verbatim
[(command) (test_command)] @command
[(variable_assignment) (for_statement)] @assignment
(declaration_command (variable_name) @declared)
[(unset_command) (declaration_command)] @builtin
(function_definition) @function
(ERROR) @unparsed
[(file_redirect) (heredoc_redirect) (herestring_redirect)] @redirect
"""
_HEREDOC = re.compile(
    rb"""(?m)^[^#\n]*?(?<!<)(?P<operator><<(?P<tabs>-?) *["'\\]?(?P<word>[A-Za-z_]\w*)["']?)"""
)
_SUFFIXES = (".sh", ".bash", ".slurm", ".sbatch", ".env")
_SHEBANG = re.compile(rb"#!.*\b(ba|z|da)?sh\b")
_BLANKS = re.compile(rb"(?<!\\)(?:\\\n)*[ \t](?:[ \t]|\\\n)*")
_BREAKS = re.compile(rb" ?\n[ \n]*")

Span = tuple[int, int]


class Command(NamedTuple):
    """Words lose their quotes. Expansions such as `$X` and `$(...)` stay as they are written."""

    line: int
    words: tuple[str, ...]
    function: str | None  # The function that it is in.
    heredoc: str | None  # The text of its here-document or here-string.
    targets: tuple[str, ...]  # The files that it writes with > or >>.
    inputs: tuple[str, ...]  # The files that it reads with <.


class Assignment(NamedTuple):
    """`NAME=value`, also before a command, and the variable of a `for` loop."""

    name: str
    words: tuple[str, ...]  # An array's or a loop's items, one word, or none for `NAME=`.
    exported: bool  # By `export` anywhere in the script, or by standing before a command.
    function: str | None


class Shell(NamedTuple):
    code: str  # The text less comments, blank lines, indentation and line continuations.
    commands: tuple[Command, ...]  # Wherever they stand: in branches, pipes, `$(...)`, functions.
    assignments: tuple[Assignment, ...]
    unset: tuple[str, ...]  # The variables that it takes out of the environment.
    unparsed: tuple[str, ...]  # Passages that the parser could not follow.
    calls: dict[str | None, set[str]]  # By function: the words that may name one, as in `retry f`.


def is_shell(path: str, content: bytes) -> bool:
    return path.endswith(_SUFFIXES) or bool(_SHEBANG.match(content))


@lru_cache(maxsize=4096)
def read_shell(content: bytes) -> Shell:
    """What a script says. Syntax that can't be parsed still counts as code."""
    content = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").encode() + b"\n"
    root, documents = _parse(content)
    captures = QueryCursor(_grammar()[1]).captures(root)

    def nodes(name: str) -> list[Node]:
        return sorted(captures.get(name, ()), key=lambda node: node.start_byte)

    functions: list[tuple[Span, str]] = []  # The outermost ones.
    for node in nodes("function"):
        if not functions or functions[-1][0][1] <= node.start_byte:
            functions.append((node.byte_range, _field(node, "name")))
    starts = [start for (start, _), _ in functions]

    def function_of(node: Node) -> str | None:
        at = node.start_byte
        last = bisect_right(starts, at) - 1
        return functions[last][1] if last >= 0 and at < functions[last][0][1] else None

    redirects: dict[Node, list[Node]] = {}
    for redirect in nodes("redirect"):
        redirects.setdefault(_redirected(redirect), []).append(redirect)
    commands = sorted({*nodes("command"), *redirects}, key=lambda node: node.byte_range)
    exported = {_text(name) for name in nodes("declared") if _exports(name.parent)}
    verbatim = [node.byte_range for node in nodes("verbatim")] + list(documents.values())
    texts = {at: content[slice(*span)].decode(errors="replace") for at, span in documents.items()}
    found = tuple(_command(n, redirects.get(n, []), texts, function_of(n)) for n in commands)
    return Shell(
        _code(content, nodes("comment"), verbatim),
        found,
        tuple(_assignment(node, exported, function_of(node)) for node in nodes("assignment")),
        tuple(name for node in nodes("builtin") for name in _unset_by(node)),
        _words(nodes("unparsed")),
        _calls(found),
    )


def _calls(commands: Iterable[Command]) -> dict[str | None, set[str]]:
    calls: dict[str | None, set[str]] = {}
    for command in commands:
        if command.words[:1] != ("echo",):
            calls.setdefault(command.function, set()).update(command.words)
    return calls


@cache
def _grammar() -> tuple[Language, Query]:
    language = Language(tree_sitter_bash.language())
    return language, Query(language, _QUERY)


def _parse(content: bytes) -> tuple[Node, dict[int, Span]]:
    """The syntax tree, and the here-documents that had to be hidden from the parser.

    The grammar loses its way in some of them, such as `if python3 - <<PY; then`. Each `<<WORD`
    is then turned into a plain `<`, whose offset leads to the span of the document's text.
    """
    parser = Parser(_grammar()[0])
    root = parser.parse(content).root_node
    if not root.has_error:
        return root, {}
    masked, documents, at = bytearray(content), {}, 0
    while found := _HEREDOC.search(content, at):
        at = start = content.index(b"\n", found.end()) + 1
        indent = rb"\t*" if found["tabs"] else b""
        if last := re.compile(rb"(?m)^%b%b$" % (indent, found["word"])).search(content, start):
            at, operator = last.end(), found.start("operator")
            masked[operator : found.end()] = b"<".ljust(found.end() - operator, b"_")
            masked[start:at] = re.sub(rb"[^\n]", b" ", content[start:at])
            documents[operator] = start, last.start()
    return parser.parse(bytes(masked)).root_node, documents


def _code(content: bytes, comments: list[Node], verbatim: list[Span]) -> str:
    spans = [(start, end, True) for start, end in verbatim]
    for node in comments:
        if _is_comment(node, content):
            spans.append((node.start_byte, node.end_byte, False))
    pieces, loose, at = [], b"", 0
    for start, end, kept in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= at:
            loose, at = loose + content[at:start], end
            if kept:
                pieces += [_tidy(loose), content[start:end]]
                loose = b""
    return (
        b"".join([*pieces, _tidy(loose + content[at:])]).strip().decode(errors="backslashreplace")
    )


def _is_comment(node: Node, content: bytes) -> bool:
    """Whether bash agrees with the parser. Slurm's directives only look like comments."""
    start = node.start_byte
    before = content[content.rfind(b"\n", 0, start) + 1 : start]
    if content.startswith(b"#SBATCH", start):
        return False
    sure = node.parent is not None and not node.parent.is_error
    return not before.strip() or (sure and before[-1] in b" \t;&|(" and before[-2:-1] != b"\\")


@lru_cache(maxsize=4096)
def _tidy(code: bytes) -> bytes:
    return _BREAKS.sub(b"\n", _BLANKS.sub(b" ", code))


def _redirected(redirect: Node) -> Node:
    """The command that a redirection belongs to, or the loop or group if it is one's."""
    node = redirect.parent or redirect
    while node.type == "heredoc_redirect" and node.parent:
        node = node.parent
    if node.type == "redirected_statement":
        node = node.child_by_field_name("body") or node
    while node.type in ("list", "pipeline", "negated_command"):
        node = node.named_children[-1]
    return node


def _command(
    node: Node, redirects: list[Node], texts: dict[int, str], function: str | None
) -> Command:
    words = _tested(node) if node.type == "test_command" else _arguments(node)
    heredoc = None
    files: dict[bool, list[Node]] = {True: [], False: []}
    for redirect in redirects:
        if redirect.type != "file_redirect":
            words += redirect.children_by_field_name("argument")
            body = [n for n in redirect.named_children if _is_text_of(redirect, n)]
            heredoc = _unquoted(body[-1]) if body else heredoc
        elif named := redirect.children_by_field_name("destination"):
            words += named[1:]  # The parser puts the arguments after `> file` here.
            operator = next(child.type for child in redirect.children if not child.is_named)
            if redirect.start_byte in texts:
                heredoc = texts[redirect.start_byte]
            elif not operator.endswith("&"):
                files[">" in operator].append(named[0])
    if heredoc and [_text(word) for word in words] == [":"]:
        heredoc = None  # Scripts use that for a comment of several lines.
    written, read = _words(files[True]), _words(files[False])
    return Command(node.start_point[0] + 1, _words(words), function, heredoc, written, read)


def _is_text_of(redirect: Node, child: Node) -> bool:
    return redirect.type == "herestring_redirect" or child.type == "heredoc_body"


def _arguments(node: Node) -> list[Node]:
    if node.type != "command":
        while node.children:
            node = node.children[-1]
        return [node]  # The `done` or `}` of a redirected loop or group.
    return [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]


def _tested(node: Node) -> list[Node]:
    if node.type != "test_command" and not node.type.endswith("_expression"):
        return [node]
    return [word for child in node.children for word in _tested(child)]


def _assignment(node: Node, exported: set[str], function: str | None) -> Assignment:
    name = (_field(node, "name") or _field(node, "variable")).partition("[")[0]
    values = node.children_by_field_name("value")
    if values and values[0].type == "array":
        values = [item for item in values[0].named_children if item.type != "comment"]
    before_command = node.parent is not None and node.parent.type == "command"
    return Assignment(
        name=name,
        words=_words(values),
        exported=name in exported or before_command or _exports(node.parent),
        function=function,
    )


def _exports(node: Node | None) -> bool:
    if node is None or node.type != "declaration_command":
        return False
    return re.match(r"export\s+(?!\s|-n)|\w+\s+-\w*x", _text(node)) is not None


def _unset_by(node: Node) -> list[str]:
    if not re.match(r"unset\s+(?!\s|-f)|export\s+-n\s", _text(node)):
        return []
    return [word for word in _words(node.named_children) if word.isidentifier()]


def _words(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(map(_unquoted, nodes))


def _unquoted(node: Node) -> str:
    kind = node.type
    if kind in ("concatenation", "command_name"):
        return "".join(map(_unquoted, node.children))
    text = _text(node)
    if kind == "string":
        return re.sub(r'\\(["\\])|\\\n', r"\1", text[1:-1]) if "\\" in text else text[1:-1]
    return text[1:-1] if kind == "raw_string" else text


def _field(node: Node, name: str) -> str:
    child = node.child_by_field_name(name)
    return _text(child) if child else ""


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
