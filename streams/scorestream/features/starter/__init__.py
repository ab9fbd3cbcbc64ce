"""`scorestream init` writes a new user's first definitions, guessed from their data.

It takes a `sample` of a file or a topic, and guesses the fields' `types` and `roles`. `writing` turns those into YAML.
"""
