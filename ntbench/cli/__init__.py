"""The `ntbench` command line. Each command parses its options, calls a workflow and prints the result.

A command imports the lower layers only when it runs, so that `--help` responds immediately.
"""
