"""The first stage: messages become versions in the store."""
