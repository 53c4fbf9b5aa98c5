"""Selectable text that is as tall as its contents."""

import math
from html import escape

from PySide6.QtCore import QEvent, QSizeF, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QFontDatabase, QTextOption, QWheelEvent
from PySide6.QtWidgets import QTextBrowser

from app.ui import theme
from app.ui.chat.markdown import is_safe_link, to_html

PARAGRAPH_GAP = 12


def _document_style() -> str:
    fill, line, muted, accent = (theme.colour(name).name() for name in ("fill", "line", "muted", "accent"))
    fixed = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
    return f"""
        p, li {{ line-height: 130%; }}
        p, ul, ol, table {{ margin-top: 0; margin-bottom: {PARAGRAPH_GAP}px; }}
        h1, h2, h3, h4, h5, h6 {{ margin-top: 8px; margin-bottom: 8px; font-weight: 600; }}
        h1, h2 {{ font-size: large; }}
        h3, h4, h5, h6 {{ font-size: medium; }}
        a {{ color: {accent}; }}
        blockquote {{ color: {muted}; margin-left: 16px; }}
        pre, code {{ font-family: '{fixed}'; font-size: 13px; }}
        pre {{ white-space: pre-wrap; margin: 0; line-height: 120%; }}
        code, table.code, th {{ background-color: {fill}; }}
        table {{ margin-top: 8px; }}
        table.grid {{ border-collapse: collapse; }}
        table.grid td, table.grid th {{ border: 1px solid {line}; }}
    """


class TextBlock(QTextBrowser):
    def __init__(self) -> None:
        super().__init__()
        self._markdown: str | None = None
        self.setOpenLinks(False)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(0)
        self.document().setIndentWidth(32)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.anchorClicked.connect(self._open)
        self.highlighted.connect(self._reveal)

    def show_markdown(self, markdown: str) -> None:
        self._markdown = markdown
        self.document().setDefaultStyleSheet(_document_style())
        self.setHtml(to_html(markdown))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self._markdown is not None:
            self.show_markdown(self._markdown)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the transcript scrolls, not the message

    def _fit(self, size: QSizeF) -> None:
        self.setFixedHeight(math.ceil(size.height()))

    def _reveal(self, address: QUrl) -> None:
        """A link's text can say anything, so show where it leads."""
        self.setToolTip("" if address.isEmpty() else f"<p>{escape(address.toString())}</p>")

    def _open(self, address: QUrl) -> None:
        if is_safe_link(address.toString()):
            QDesktopServices.openUrl(address)
