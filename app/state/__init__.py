"""Observable state and worker threads. Uses QtCore only."""
