"""One module per report section. Each has a generator `build_blocks`, which `outline.py` calls."""
