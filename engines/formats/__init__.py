"""Weight files: reading sources, the packed format, and shards on disk."""
