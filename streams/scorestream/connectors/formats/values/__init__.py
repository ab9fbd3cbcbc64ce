"""Text cells to typed values. `fields` is the way in, and calls the module for each type."""
