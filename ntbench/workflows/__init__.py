"""The workflows behind the public functions and the commands. Each combines the lower layers into one user task."""
