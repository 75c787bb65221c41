"""The benchmarks that `make bench` runs. docs/performance.md describes the method."""
