import pytest
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from app.core.chats import Turn
from app.ui.chat.markdown import settled_length, to_html
from app.ui.chat.text_block import TextBlock
from app.ui.chat.turn_views import ReplyView, UserView

SAMPLE = """# Title

Some *text* with `code`
on two lines.

1. one

2. two
   - inner

```python
a = 1

b = "<b>"
```

| a | b |
|---|---|
| 1 | 2 |

Setext
------

> quoted

"""


def drawn(qtbot, markdown):
    block = TextBlock()
    qtbot.addWidget(block)
    block.show_markdown(markdown)
    return block


@pytest.mark.parametrize(
    "text",
    [
        "<waves> hello",
        "<think>open",
        "a <br> b & c",
        "<img src='/etc/hostname'>",
        "$5 or $10",
        "2*3*4 and 2**10 + (a+b)*(c+d) = 3**2",
        "42.",
        "1969. That year",
        "__init__.py",
        r"C:\Users\*.txt and \(x\) &amp;",
        "[1]: https://example.org",
    ],
)
def test_text_that_looks_like_markup_is_shown_as_written(qtbot, text):
    assert drawn(qtbot, text).toPlainText() == text
    assert UserView(Turn(1, "user", text)).text.toPlainText() == text


@pytest.mark.parametrize("address", ["https://example.org/a.png", "file:///etc/hostname", "a.png", "data:image/png;,"])
def test_images_are_never_loaded(qtbot, address):
    block = drawn(qtbot, f"![a cat]({address})")
    assert ("<img" in block.toHtml(), "a cat" in block.toPlainText()) == (False, True)


def test_real_markup_is_still_markup():
    html = to_html("**Bold**: *so*, 这是**重点**了\n\n" + "".join(f"{number}. item\n" for number in range(1, 102)))
    assert (html.count("<strong>"), html.count("<em>"), html.count("<li>")) == (2, 1, 101)


def test_only_web_and_mail_links_open(qtbot, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda address: opened.append(address.toString()))
    block = drawn(qtbot, "[a](file:///bin/sh) [b](https://example.org)")
    assert block.toHtml().count("href") == 1
    for address in ("file:///bin/sh", "smb://host/a", "https://example.org"):
        block.anchorClicked.emit(QUrl(address))
    assert opened == ["https://example.org"]


def test_blocks_that_are_set_aside_look_as_they_will_in_the_whole():
    whole = to_html(SAMPLE)
    lengths = {settled_length(SAMPLE[:end]) for end in range(len(SAMPLE))}
    assert len(lengths) > 4
    for length in lengths:
        assert (to_html(SAMPLE[:length]) + to_html(SAMPLE[length:])).replace(">\n", ">") == whole.replace(">\n", ">")


def test_a_long_reply_redraws_only_its_tail_and_ends_as_one_text(qtbot):
    text, view = SAMPLE * 60, ReplyView(Turn(1, "assistant", ""), live=True)
    qtbot.addWidget(view)
    for end in range(0, len(text), 97):
        view.show_turn(Turn(1, "assistant", text[:end]), live=True)
        assert view.text.document().characterCount() < 2000
    view.show_turn(Turn(1, "assistant", text), live=False)
    assert view.text.toHtml() == drawn(qtbot, text).toHtml()
