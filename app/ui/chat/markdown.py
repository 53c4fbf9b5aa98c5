"""A model's Markdown as the HTML that Qt draws. Its text never becomes markup, and nothing is loaded."""

from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

_OPEN_BLOCKS = 2  # text that is still to come can merge the last two blocks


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


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)
        self.disable("reference")  # a line such as "[1]: source" would vanish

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
