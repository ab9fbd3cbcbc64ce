"""Reads files, as people save them, into batches for a decoder.

`reader.read_file` is the way in. `opening` unpacks a file and tells its format, and each format has a module.
"""
