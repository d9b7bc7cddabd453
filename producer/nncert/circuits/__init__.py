"""Circuit extraction and circuit files."""
