"""The tables that both a report and the terminal show."""
