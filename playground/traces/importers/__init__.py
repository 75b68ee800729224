"""One module for each format that other programs write.

Each has `claims(item)`, which says whether a JSON value is in its format, and `read(items)`, which yields an
`ImportedTrace` for each run. A format of spans has `to_otlp(item)` in its place. `import_file` lists them.
"""
