"""The options that several commands share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace

from app.core.engine import Engine
from app.core.home import Home
from app.core.installer import Installer
from app.core.library import Library
from engines.formats.qualities import DEFAULT_QUALITY, QUALITIES
from engines.protocol import BACKENDS, Load, Loaded
from engines.task import Task

NewCommand = Callable[..., ArgumentParser]


def add_quality(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--quality",
        type=str.lower,
        choices=QUALITIES,
        help=f"how exactly weights are kept (new models: {DEFAULT_QUALITY})",
    )


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a library name; or a Hub id or folder, added on first use")
    add_quality(parser)
    parser.add_argument("--context", type=int, metavar="N", help="most tokens of prompt and reply together")
    parser.add_argument("--layers", metavar="LIST", help="the layers to run, from 0, such as 0-13,8-21")
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help="torch is the slow reference")
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each physical core")


def load_model(options: Namespace, home: Home, engine: Engine, task: Task) -> Loaded:
    request = Load("", options.backend, options.threads, options.context, options.layers)  # checked before any download
    folder = Installer(Library(home)).ready(options.model, task, options.quality)
    return engine.load(replace(request, folder=str(folder)), task)
