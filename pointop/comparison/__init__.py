"""Training several recipes alike, and telling whether they differ."""
