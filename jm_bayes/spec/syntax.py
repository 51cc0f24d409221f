"""The grammar of formulas: text to a tree and back, with R's precedence. Nothing is executed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from jm_bayes.errors import InputError

MAX_LENGTH = 5000
MAX_NESTING = 40
MAX_DEPTH = 250


@dataclass(frozen=True)
class Column:
    """A column of the data."""

    name: str


@dataclass(frozen=True)
class Call:
    """A function or an operator with its arguments. Parentheses are the function ``(``."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


type Node = Column | Call | bool | float | str

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_INFIX = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "%in%": 7,
    ":": 8,
    "^": 10,
}
_PREFIX = {"!": 3, "+": 9, "-": 9}
_SPELLINGS = {"**": "^", "||": "|", "&&": "&"}
_BOOLEANS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_QUOTED = r"""`(?:[^`\\]|\\.)+`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(
    rf"""(?P<quoted>{_QUOTED})
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<name>\.?[^\W\d][\w.]*)
    |(?P<symbol>\*\*|\|\||&&|[=!<>]=|%in%|\S)""",
    re.VERBOSE | re.DOTALL,
)


def tokens(text: str) -> list[re.Match[str]]:
    """The words and symbols of a formula."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula may have {MAX_LENGTH} characters, not {len(text)}.")
    return list(_TOKEN.finditer(text))


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    """The tree of an expression or of one side of a formula."""
    parser = _Parser(text)
    tree = parser.expression(0, 0)
    parser.expect("")
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in _children(node)]
    if level:
        raise InputError(f"A formula may chain at most {MAX_DEPTH} terms or operations.")
    return tree


def write(node: Node) -> str:
    """A tree as text, with standard spacing."""
    match node:
        case Column(name):
            return quote(name)
        case bool():
            return str(node).upper()
        case float():
            return repr(node).removesuffix(".0")
        case str():
            return _enclose(node, '"')
    assert isinstance(node, Call)
    parts = [write(argument) for argument in node.arguments]
    if node.function in _INFIX and len(parts) == 2:
        return (node.function if node.function in "^:/" else f" {node.function} ").join(parts)
    if node.function in _PREFIX:
        return node.function + parts[0]
    parts += [f"{key}={write(value)}" for key, value in node.keywords]
    return f"{node.function.strip('(')}({', '.join(parts)})"


def quote(name: str) -> str:
    """A column's name as it must be written in a formula: in backticks, where it needs them."""
    plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]*", name) and name not in _BOOLEANS
    return name if plain else _enclose(name, "`")


def column_names(node: Node) -> list[str]:
    """The columns that a tree mentions, in order of first use."""
    return list(dict.fromkeys(item.name for item in walk(node) if isinstance(item, Column)))


def walk(node: Node) -> Iterator[Node]:
    """Every node of a tree, from left to right and parents first."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting.extend(reversed(_children(node)))


def _children(node: Node) -> list[Node]:
    if not isinstance(node, Call):
        return []
    return [*node.arguments, *(value for _, value in node.keywords)]


def _enclose(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokens(text)
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        if self.position + ahead >= len(self.tokens):
            return ""
        word = self.tokens[self.position + ahead].group()
        return _SPELLINGS.get(word, word)

    def accept(self, word: str) -> bool:
        found = self.peek() == word
        self.position += found
        return found

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.unexpected()

    def unexpected(self) -> InputError:
        word = self.peek()
        if not word:
            return InputError(f"The formula {self.text!r} is incomplete.")
        hint = {
            "=": "To compare, write '=='.",
            "~": "Give only the terms. An event names its 'time' and 'status' in those keys.",
            ".": "Name each column.",
            "[": "Subscripts are not allowed.",
            **dict.fromkeys("`'\"", "A quotation is not closed."),
        }.get(word, "Put a column name with spaces or symbols in backticks.")
        place = self.tokens[self.position].start() + 1
        return InputError(f"Unexpected {word!r} at character {place} of {self.text!r}. {hint}")

    def expression(self, power: int, nesting: int) -> Node:
        if nesting > MAX_NESTING:
            raise InputError(f"A formula may be nested at most {MAX_NESTING} deep.")
        left = self.operand(nesting + 1)
        compared = False
        while (binding := _INFIX.get(operator := self.peek(), 0)) > power:
            if compared and operator in COMPARISONS:
                raise InputError(f"Comparisons cannot be chained in {self.text!r}. Join with '&'.")
            compared = operator in COMPARISONS
            self.position += 1
            right = self.expression(binding - (operator == "^"), nesting + 1)
            left = Call(operator, (left, right))
        return left

    def operand(self, nesting: int) -> Node:
        word = self.peek()
        if word in _PREFIX:
            self.position += 1
            return Call(word, (self.expression(_PREFIX[word], nesting),))
        if self.accept("("):
            inner = self.expression(0, nesting)
            self.expect(")")
            return Call("(", (inner,))
        if self.accept("["):
            return self.call("c", "]", nesting)
        if not word or (kind := self.tokens[self.position].lastgroup) == "symbol":
            raise self.unexpected()
        self.position += 1
        if kind == "number":
            return float(word)
        if kind == "quoted":
            content = re.sub(r"""\\([\\`'"])""", r"\1", word[1:-1])
            return Column(content) if word[0] == "`" else content
        if self.accept("("):
            return self.call(word, ")", nesting)
        return _BOOLEANS.get(word, Column(word))

    def call(self, function: str, closing: str, nesting: int) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not self.accept(closing):
            if arguments or keywords:
                self.expect(",")
            if self.peek(1) == "=":
                key = self.peek()
                self.position += 2
                keywords.append((key, self.expression(0, nesting)))
            else:
                arguments.append(self.expression(0, nesting))
        return Call(function, tuple(arguments), tuple(keywords))
