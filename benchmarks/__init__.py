"""Times the operators beside their peers: `python -m benchmarks --help`."""
