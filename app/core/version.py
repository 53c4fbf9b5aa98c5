"""The version is written once, in pyproject.toml."""


def installed_version() -> str:
    from importlib.metadata import version  # slow to import, and seldom needed

    return version("lamina")
