"""Renders a model's own chat template as transformers does, without the seconds that importing it takes."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from engines.errors import LaminaError
from engines.generation.sandbox import OverLimit, Sandbox
from engines.protocol import Message

# Small models that may think aloud do so for minutes, so they are asked not to.
_OPTIONS = {"tools": None, "documents": None, "enable_thinking": False}
_PROBE = "\ufdd1"  # a noncharacter, which no template writes by itself


class _GenerationTag(Extension):
    """{% generation %} marks the assistant's text for training, and changes nothing in the output."""

    tags = {"generation"}  # noqa: RUF012 - Jinja declares it so

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self._sandbox = Sandbox(
            {"tojson": _to_json}, trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
        )
        names = {"raise_exception": _refuse, "strftime_now": lambda pattern: datetime.now().strftime(pattern)}
        try:
            self._template = self._sandbox.checked_template(source, {**special_tokens, **names})
        except Exception as error:  # Python's compiler has limits of its own
            raise _unusable(error) from error
        self._takes_system = self._shows_system_text()

    def render(self, messages: Sequence[Message]) -> str:
        """Many templates refuse two turns of one role in a row, and some refuse or drop a system turn."""
        if not self._takes_system:
            messages = [Message("user", turn.content) if turn.role == "system" else turn for turn in messages]
        merged = [
            Message(role, "\n\n".join(turn.content for turn in turns))
            for role, turns in groupby(messages, key=lambda turn: turn.role)
        ]
        try:
            return self._render(merged)
        except Exception as error:  # a template's expressions can raise whatever Python's can
            raise _unusable(error) from error

    def _render(self, messages: Sequence[Message]) -> str:
        turns = [vars(message) for message in messages]
        self._sandbox.allow(len(messages), sum(len(message.content) for message in messages))
        return self._template.render(messages=turns, add_generation_prompt=True, **_OPTIONS)

    def _shows_system_text(self) -> bool:
        try:
            return _PROBE in self._render([Message("system", _PROBE), Message("user", "Hello")])
        except OverLimit as error:
            raise _unusable(error) from error
        except Exception:
            return False


def _unusable(error: Exception) -> LaminaError:
    cause = "it calls itself without end, or is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return LaminaError(f"The model's chat template failed: {cause[:200].rstrip('.')}. Try another model.")
