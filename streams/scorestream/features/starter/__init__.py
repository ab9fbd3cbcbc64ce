"""`scorestream init` writes a new user's first definitions, guessed from their data, and `open` goes on to a chart.

`sampling` reads files and topics as a `Sample` for each table. `draft` guesses from each its `types`, `keys`, `times`
and `states`, chooses `sources`, and then finds the `references` between them.
`writing` turns that into YAML, and `first_case` into a test.
"""
