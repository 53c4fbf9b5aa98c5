"""The Models page and the welcome screen."""
