"""Tables and figures, built from records alone.

The modules in `sections` build a document of format-independent blocks, and those in `formats` render it.
"""
