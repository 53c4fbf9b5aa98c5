"""Writes chats as Markdown or JSON, and reads that JSON and ChatGPT's exports."""

import json
import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from app.core.chat_archive import ArchivedChat, ArchivedTurn
from app.core.chats import Turn, title_from
from engines.errors import LaminaError
from engines.formats.records import NewerFormat
from engines.formats.text_files import decode_text

FORMAT_VERSION = 1
LARGEST_BYTES = 512 << 20  # of the chats' JSON; reading takes several times as much memory
_IN_EXPORT = re.compile(r"(.*/)?conversations(-\d+)?\.json", re.IGNORECASE)
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201")  # ChatGPT's marks for sources, in private characters
_ROLES = ("user", "assistant")

Value = TypeVar("Value")


def write_markdown(path: Path, title: str, turns: Sequence[Turn]) -> None:
    speakers = {"user": "You", "assistant": "Assistant"}
    sections = [f"## {turn.model or speakers[turn.role]}\n\n{turn.content}\n" for turn in turns]
    _write_whole(path, ["\n".join([f"# {title}\n", *sections])])


def write_json(path: Path, chats: Iterable[ArchivedChat]) -> None:
    def pieces() -> Iterator[str]:
        yield f'{{"format_version": {FORMAT_VERSION}, "chats": ['
        for number, chat in enumerate(chats):
            yield (",\n" if number else "\n") + json.dumps(asdict(chat), ensure_ascii=False)
        yield "\n]}\n"

    _write_whole(path, pieces())


def _write_whole(path: Path, pieces: Iterable[str]) -> None:
    """An earlier export of that name stays until this one is complete."""
    draft = path.with_name(f"{path.name}.partial")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_file(path: Path) -> list[ArchivedChat]:
    try:
        return [chat for data in _contents(path) for chat in _parse(json.loads(decode_text(data, path.name)), path)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise LaminaError(
            f"{path.name} is damaged, or is not an export of chats. "
            "Choose a JSON file that Lamina wrote, or the ZIP file that ChatGPT sent you."
        ) from error


def _contents(path: Path) -> Iterator[bytes]:
    if not zipfile.is_zipfile(path):
        _require_small(path, path.stat().st_size)
        yield path.read_bytes()
        return
    try:
        with zipfile.ZipFile(path) as archive:
            parts = [part for part in archive.infolist() if _IN_EXPORT.fullmatch(part.filename)]
            if not parts:
                raise ValueError("no conversations")
            _require_small(path, sum(part.file_size for part in parts))
            yield from map(archive.read, parts)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise LaminaError(f"{path.name} is damaged or locked. Unpack it, and choose its conversations.json.") from error


def _require_small(path: Path, size: int) -> None:
    if size > LARGEST_BYTES:
        raise LaminaError(f"The chats in {path.name} take over {LARGEST_BYTES >> 20} MB. Import them in parts.")


def _parse(document: Any, path: Path) -> list[ArchivedChat]:
    if isinstance(document, list):
        return [_from_chatgpt(conversation) for conversation in document]
    if document["format_version"] > FORMAT_VERSION:
        raise NewerFormat(path)
    return [_from_lamina(chat) for chat in _checked(document["chats"], list)]


def _from_lamina(chat: Any) -> ArchivedChat:
    turns = [
        ArchivedTurn(
            _place(turn["parent"], place),
            _ROLES[_ROLES.index(turn["role"])],
            _text(turn["content"]),
            None if turn["model"] is None else _text(turn["model"]),
            _checked(turn["finished"], bool),
            _time(turn["created"]),
        )
        for place, turn in enumerate(chat["turns"])
    ]
    title, pinned = title_from(_text(chat["title"])), _checked(chat["pinned"], bool)
    return ArchivedChat(title, pinned, _time(chat["updated"]), turns, _place(chat["leaf"], len(turns)))


def _from_chatgpt(conversation: Any) -> ArchivedChat:
    """Its tree also has nodes for tools, hidden instructions and reasoning. Their children move up."""
    nodes, children = conversation["mapping"], defaultdict(list)
    for name, node in nodes.items():
        children[node.get("parent") if node.get("parent") in nodes else None].append(name)
    started = _time(conversation.get("create_time") or 0)
    turns: list[ArchivedTurn] = []
    places: dict[str | None, int | None] = {None: None}  # of each node's turn, or else of the nearest one above it
    waiting: list[str | None] = [None]
    for parent in waiting:
        for name in children[parent]:
            message = nodes[name].get("message") or {}
            places[name] = places[parent]
            if text := _spoken(message):
                role, model = message["author"]["role"], (message.get("metadata") or {}).get("model_slug")
                model = _text(model) if model and role == "assistant" else None
                places[name], created = len(turns), _time(message.get("create_time") or started)
                turns.append(ArchivedTurn(places[parent], role, text, model, True, created))
            waiting.append(name)
    title = title_from(_text(conversation.get("title") or "")) or title_from(turns[0].content if turns else "")
    updated = _time(conversation.get("update_time") or started)
    return ArchivedChat(title, False, updated, turns, places.get(conversation.get("current_node")))


def _spoken(message: Any) -> str:
    """What the user saw of a message, if anything."""
    content, hidden = (
        message.get("content") or {},
        (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"),
    )
    if (
        hidden
        or (message.get("author") or {}).get("role") not in _ROLES
        or message.get("recipient") not in (None, "all")
    ):
        return ""
    if content.get("content_type") not in ("text", "multimodal_text"):
        return ""
    parts = [part if isinstance(part, str) else _described(part) for part in content.get("parts") or () if part]
    return _CITATION.sub("", _text("\n\n".join(filter(None, parts))))


def _described(part: Any) -> str:
    """Speech has a transcript. Pictures are not imported."""
    return part.get("text") or ("[Picture]" if part.get("content_type") == "image_asset_pointer" else "")


def _checked(value: Any, kind: type[Value]) -> Value:
    if not isinstance(value, kind):
        raise TypeError(kind)
    return value


def _text(value: Any) -> str:
    """JSON can hold half of a character, and SQLite cannot."""
    return _checked(value, str).encode(errors="replace").decode()


def _time(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)


def _place(value: Any, count: int) -> int | None:
    if value is not None and not 0 <= _checked(value, int) < count:
        raise ValueError(value)
    return None if value is None else int(value)
