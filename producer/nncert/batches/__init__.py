"""Many jobs at once: what they are, where their results go, and who runs them."""
