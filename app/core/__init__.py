"""What the window and the command line share. Knows nothing of Qt."""
