"""A model's Markdown as the HTML that Qt draws. Its text never becomes markup, and nothing is loaded."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock, list_block
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

_OPEN_BLOCKS = 2  # text that is still to come can merge the last two blocks
_LITERAL_MARKS = re.compile(r"_+|(?<=[0-9A-Za-z)])\*+(?=[0-9A-Za-z(])")  # as in __init__ and 2*3*4
_NO_LIST = re.compile(r"\d{3,}[.)]|(\d+[.)]|[-+*])\s*$")  # as in "1969. That year" and "42."


def is_safe_link(address: str) -> bool:
    return address.lower().startswith(("http://", "https://", "mailto:"))


class _Renderer(RendererHTML):
    def image(self, tokens: Sequence[Token], index: int, *_rest: Any) -> str:
        """Qt would open the address as a file."""
        address = str(tokens[index].attrs["src"])
        return f'<a href="{escape(address)}">{escape(tokens[index].content or address)}</a>'

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """In a table, since Qt pads nothing else."""
        code = "<pre>" + escape(tokens[idx].content.removesuffix("\n")) + "</pre>"
        return f'<table class="code" width="100%" cellpadding="12" cellspacing="0"><tr><td>{code}</td></tr></table>'

    code_block = fence

    def table_open(self, *_rest: Any) -> str:
        return '<table class="grid" cellpadding="6" cellspacing="0">'


def _not_emphasis(state: StateInline, silent: bool) -> bool:
    match = _LITERAL_MARKS.match(state.src, state.pos, state.posMax)
    if match:
        state.pending += "" if silent else match[0]
        state.pos = match.end()
    return match is not None


def _list_unless_number(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    line = state.src[state.bMarks[first] + state.tShift[first] : state.eMarks[first]]
    is_answer = state.listIndent < 0 and _NO_LIST.match(line)
    return not is_answer and list_block(state, first, end, silent)


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)
        # These would swallow characters: of "[1]: source", of a Windows path, of "&amp;".
        self.disable(["reference", "escape", "entity"])
        self.inline.ruler.before("emphasis", "not_emphasis", _not_emphasis)
        self.block.ruler.at("list", _list_unless_number, {"alt": ["paragraph", "blockquote"]})

    def validateLink(self, url: str) -> bool:
        return is_safe_link(url)


_PARSER = _Parser()


def to_html(markdown: str) -> str:
    return str(_PARSER.render(markdown)).rstrip()


def settled_length(markdown: str) -> int:
    """How many leading characters are whole blocks, which look the same whatever is written after them."""
    starts = [token.map[0] for token in _PARSER.parse(markdown) if token.level == 0 and token.map]
    if len(starts) <= _OPEN_BLOCKS:
        return 0
    return sum(len(line) + 1 for line in markdown.split("\n")[: starts[-_OPEN_BLOCKS]])
