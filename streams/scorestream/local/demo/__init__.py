"""`scorestream demo`, and the generated year of incidents that it and the benchmarks score."""
