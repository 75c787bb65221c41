"""File access, and the parsing of delimited text and Excel files. No module here knows a graph format."""
