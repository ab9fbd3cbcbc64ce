"""Reads the definitions file, and says what it means. `load.load` is the way in.

Each layer imports only those before it:

1. The model: plain sections such as `table` and `indicator`, which `model.Definitions` puts together.
2. Its meaning: `names`, `scopes` and `resolve`.
3. Its checks, in `checks`.
4. Loading: `document` reads the YAML, `shape` fits it to the model, and `load` runs the checks.

A new setting is a field of its section's model. A new section is a model and a field of `Definitions`. If either has
rules beyond its type, add them in `checks`. If it reads a table's fields, add it to `resolve.nodes_read_by`.
"""
