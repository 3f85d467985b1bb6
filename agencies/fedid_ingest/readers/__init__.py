"""Reads workbooks and Parquet files as rows of text.

A few kilobytes of these formats can expand to gigabytes, so a subprocess with a memory limit parses them.
`subprocess_reader.py` starts it, and `__main__.py` is its entry point. Each format's module has a function
`read_sheets(path)`. To start quickly, the subprocess imports only the module for the file's format, and this
file imports nothing.
"""
