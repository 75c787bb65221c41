"""One module per output format. Each escapes all text that it receives."""
