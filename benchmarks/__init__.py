"""Scorestream timed beside its peers: `python -m benchmarks --help`. The method is in docs/internals/benchmarks.md."""
