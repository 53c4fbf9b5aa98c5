"""Turns a stream of tokens into a stream of text that never has to be taken back."""

from collections.abc import Callable, Sequence

_INCOMPLETE = "\ufffd"  # what a tokenizer writes for the first bytes of a character


class TextStream:
    """Decodes each token together with the few before it, on which its spacing and its bytes depend."""

    def __init__(self, decode: Callable[[list[int]], str], preceding: Sequence[int] = ()) -> None:
        self._decode = decode
        self._start_from(list(preceding))

    def push(self, token: int) -> str:
        self._window.append(token)
        text = self._decode(self._window)
        whole = text.rstrip(_INCOMPLETE)
        new = whole[self._sent :]
        self._sent += len(new)
        if new and whole == text:
            self._start_from(self._window[self._settled :])
        return new

    def finish(self) -> str:
        """Whatever was still waiting for the rest of a character."""
        return self._decode(self._window)[self._sent :]

    def _start_from(self, tokens: list[int]) -> None:
        self._window = tokens
        self._settled = len(tokens)
        self._sent = len(self._decode(tokens))  # characters of the window's text


class StopFilter:
    """Cuts the text at the first stop string. Holds text back only while it could still become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self.stopped = False
        self._stops = stops
        self._held = ""

    def push(self, text: str) -> str:
        if self.stopped:
            return ""
        text, self._held = self._held + text, ""
        # The stop that is completed first wins, so the result does not depend on where tokens end.
        if found := [(start + len(stop), start) for stop in self._stops if (start := text.find(stop)) >= 0]:
            self.stopped = True
            return text[: min(found)[1]]
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                self._held = text[start:]
                return text[:start]
        return text

    def finish(self) -> str:
        return self._held
