"""The `Model` interface, the common hyperparameters, preprocessing, and seeding."""
