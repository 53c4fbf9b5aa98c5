"""The list of conversations."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFrame, QListWidget, QMenu

from app.state.chats import Chats
from app.ui.widgets.basics import GRID, STRETCH, IconButton, column, label, row, with_look


class ChatList(QFrame):
    def __init__(self, chats: Chats) -> None:
        super().__init__()
        self._chats = chats
        self.new = IconButton("plus", "New chat", tint="text")
        self.new.clicked.connect(lambda: chats.open(None))
        self.items = QListWidget()
        self.items.setUniformItemSizes(True)
        self.items.setAccessibleName("Chats")
        self.items.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.items.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.items.customContextMenuRequested.connect(self._show_menu)
        self.items.itemSelectionChanged.connect(self._open_selected)
        self._delete = QAction("Delete chat", self.items)
        self._delete.setShortcut(QKeySequence.StandardKey.Delete)
        self._delete.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self._delete.triggered.connect(self.delete_open_chat)
        self.items.addAction(self._delete)
        self._empty = label("Your chats will be listed here.", "caption")
        title = label("Chats", "heading")
        for text in (title, self._empty):
            text.setIndent(GRID)
        with_look(self, "sidebar").setLayout(column(row(title, STRETCH, self.new), self._empty, self.items, margin=1.5))
        self.setFixedWidth(30 * GRID)
        chats.listed.connect(self._fill)
        chats.opened.connect(self._select_open_chat)
        self._fill()

    def delete_open_chat(self) -> None:
        if self._chats.current is not None:
            self._chats.delete(self._chats.current)

    def _fill(self) -> None:
        self.items.blockSignals(True)
        self.items.clear()
        self.items.addItems([chat.title for chat in self._chats.chats])
        self._empty.setVisible(not self._chats.chats)
        self._select_open_chat()

    def _select_open_chat(self) -> None:
        self.items.blockSignals(True)
        self.items.setCurrentRow(
            next((at for at, chat in enumerate(self._chats.chats) if chat.id == self._chats.current), -1)
        )
        self.items.blockSignals(False)

    def _open_selected(self) -> None:
        for index in self.items.selectedIndexes():
            self._chats.open(self._chats.chats[index.row()].id)

    def _show_menu(self, point: QPoint) -> None:
        if self.items.itemAt(point):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction(self._delete)
            menu.popup(self.items.mapToGlobal(point))
