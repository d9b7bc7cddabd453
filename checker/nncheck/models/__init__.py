"""What a transformer and its circuits compute."""
