"""Runs the pipeline: as the agents of a Faust app, and as operations that a command waits for."""
