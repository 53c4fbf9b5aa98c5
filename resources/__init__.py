"""Icons, the theme and the catalogue, read through importlib.resources."""
