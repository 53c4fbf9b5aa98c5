"""Everything that runs a model. Knows nothing of the app or of Qt."""
