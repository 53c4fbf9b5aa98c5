"""Text as editors and shells save it."""

import io
import json

from engines.errors import LaminaError


def decode_text(data: bytes, subject: str) -> str:
    """UTF-8, -16 or -32, with any line ends. `subject` names the text in the message if it is none of them."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        raise LaminaError(f"{subject} is not in a Unicode encoding. Save it as UTF-8.") from error
