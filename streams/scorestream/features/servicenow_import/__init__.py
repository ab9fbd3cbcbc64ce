"""Gives people who come from ServiceNow their definitions, from a ready-made `pack` or from their own export.

`importing` reads the `export`, fills a `draft` section by section, and has `writing` turn it into YAML.
"""
