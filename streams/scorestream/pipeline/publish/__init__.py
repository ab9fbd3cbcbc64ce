"""The last stage: stored reports and dead letters go to our topics."""
