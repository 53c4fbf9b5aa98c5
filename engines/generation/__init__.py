"""From a conversation to streamed text, on any backend."""
