"""The training loop of all networks, with its batch loader, optimizer, weight averaging and device selection."""
