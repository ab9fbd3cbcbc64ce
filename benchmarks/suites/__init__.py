"""One module a suite, found by itself. It has a one-line docstring and `run(bench: Bench) -> Iterator[Sample]`.

A suite repeats its own measurement, `for _ in range(bench.runs)`, and yields a sample each time.
"""
