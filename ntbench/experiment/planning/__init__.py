"""Planning: validating the options and models of an experiment, and resolving them into a `Plan`."""
