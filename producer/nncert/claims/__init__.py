"""One file for each kind of claim, as in the checker. Each finds that claim's evidence."""
