"""The records behind scores: lists, comparisons, why a score moved, and the words in them."""
