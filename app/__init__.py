"""Lamina's window and command line: the clients of the engine."""
