"""The list of conversations, and what can be done with them."""

import re
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QPoint, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractItemView, QFileDialog, QFrame, QLineEdit, QListWidget, QListWidgetItem, QMenu

from app.core.chats import Chat
from app.state.app import AppState
from app.ui import theme
from app.ui.widgets.basics import GRID, STRETCH, IconButton, button, column, frame, label, row, with_look
from app.ui.widgets.feedback import StatusView

_TYPING_PAUSE_MS = 120
_NOT_IN_FILE_NAMES = re.compile(r"[^\w \-,']+")


class ChatList(QFrame):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._chats, self._transfers = state.chats, state.transfers
        self.new, self.more = IconButton("plus", "New chat", tint="text"), IconButton("more", "More")
        self.new.clicked.connect(lambda: self._chats.open(None))
        self.more.clicked.connect(lambda: self._show_menu(self.more.mapToGlobal(self.more.rect().bottomLeft())))
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search chats")
        pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        pause.timeout.connect(lambda: self._chats.find(self.search.text()))
        self.search.textChanged.connect(lambda: pause.start())
        self.items = self._items()
        self.rename = self._action("Rename", self._rename, "F2")
        self.pin = self._action("Pin", lambda chat: self._chats.pin(chat.id, not chat.pinned))
        self.export_markdown = self._action("Export as Markdown…", self._export_markdown)
        self.export_json = self._action("Export as JSON…", self._export_json)
        self.delete = self._action("Delete", lambda chat: self._chats.delete(chat.id), "Del")
        self.import_chats, self.export_all = QAction("Import chats…", self), QAction("Export all chats…", self)
        self.import_chats.triggered.connect(self._import)
        self.export_all.triggered.connect(lambda: self._export_json(None))
        self._empty, title, self._status = label(look="caption", wrap=True), label("Chats", "heading"), StatusView()
        for text in (title, self._empty):
            text.setIndent(GRID)
        self._progress = frame(column(self._status, button("Cancel", self._transfers.worker.stop)))
        parts = row(title, STRETCH, self.more, self.new, gap=0), self.search, self._empty, self.items, self._progress
        with_look(self, "sidebar").setLayout(column(*parts, margin=1.5))
        self.setFixedWidth(30 * GRID)
        self._chats.listed.connect(self._fill)
        self._chats.opened.connect(self._select_open_chat)
        self._transfers.worker.changed.connect(self._show_transfer)
        self._searched = ""
        self._fill()
        self._show_transfer()

    def _items(self) -> QListWidget:
        items = QListWidget()
        items.setUniformItemSizes(True)
        items.setIconSize(QSize(2 * GRID, 2 * GRID))
        items.setAccessibleName("Chats")
        items.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        items.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        items.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        items.customContextMenuRequested.connect(lambda point: self._show_menu(items.mapToGlobal(point)))
        items.itemSelectionChanged.connect(self._open_selected)
        items.itemChanged.connect(self._renamed)
        return items

    @property
    def _selected(self) -> Chat | None:
        return next((self._chats.chats[index.row()] for index in self.items.selectedIndexes()), None)

    def _action(self, name: str, act: Callable[[Chat], None], key: str = "") -> QAction:
        """On the selected chat."""
        action = QAction(name, self.items)
        action.setShortcut(QKeySequence(key))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.triggered.connect(lambda: act(self._selected) if self._selected else None)
        self.items.addAction(action)
        return action

    def _fill(self) -> None:
        chats = self._chats
        if self._searched and not chats.search:
            self.search.clear()
        self._searched = chats.search
        self.items.blockSignals(True)
        self.items.clear()
        self.items.addItems([chat.title for chat in chats.chats])
        pin = theme.icon("pin", "muted")
        for at in range(sum(chat.pinned for chat in chats.chats)):
            self.items.item(at).setIcon(pin)
        self._empty.setText("No chat has these words." if chats.search.strip() else "Your chats will be listed here.")
        self._empty.setVisible(not chats.chats)
        self._select_open_chat()

    def _select_open_chat(self) -> None:
        self.items.blockSignals(True)
        self.items.setCurrentRow(
            next((at for at, chat in enumerate(self._chats.chats) if chat.id == self._chats.current), -1)
        )
        self.items.blockSignals(False)

    def _open_selected(self) -> None:
        if chat := self._selected:
            self._chats.open(chat.id)

    def _show_menu(self, place: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if chat := self._selected:
            self.pin.setText("Unpin" if chat.pinned else "Pin")
            menu.addActions(self.items.actions())
            menu.addSeparator()
        menu.addActions([self.import_chats, self.export_all])
        menu.popup(place)

    def _show_transfer(self) -> None:
        worker = self._transfers.worker
        self._status.show_status(worker.status)
        self._progress.setVisible(worker.busy)
        for action in (self.export_markdown, self.export_json, self.import_chats, self.export_all):
            action.setEnabled(not worker.busy)

    def _rename(self, _chat: Chat) -> None:
        item = self.items.currentItem()
        self.items.blockSignals(True)
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        self.items.blockSignals(False)
        self.items.editItem(item)

    def _renamed(self, item: QListWidgetItem) -> None:
        """Later, since listing anew deletes the item while Qt still uses it."""
        chat, title = self._chats.chats[self.items.row(item)], item.text()
        QTimer.singleShot(0, self, lambda: self._chats.rename(chat.id, title))

    def _import(self) -> None:
        kinds = "Exports of Lamina or ChatGPT (*.json *.zip)"
        if file := QFileDialog.getOpenFileName(self, "Import chats", str(Path.home()), kinds)[0]:
            self._transfers.import_file(Path(file))

    def _export_markdown(self, chat: Chat) -> None:
        if path := self._ask_for_file(chat.title, "md"):
            self._transfers.export_markdown(path, chat)

    def _export_json(self, chat: Chat | None) -> None:
        if path := self._ask_for_file(chat.title if chat else "Lamina chats", "json"):
            self._transfers.export_json(path, chat)

    def _ask_for_file(self, title: str, suffix: str) -> Path | None:
        suggested = Path.home() / f"{_NOT_IN_FILE_NAMES.sub('', title)[:60].strip() or 'Chat'}.{suffix}"
        file = QFileDialog.getSaveFileName(self, "Export", str(suggested), f"*.{suffix}")[0]
        return Path(file) if file else None
