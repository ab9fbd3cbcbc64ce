"""The worker process: its Faust agents, and how they are started and stopped."""
