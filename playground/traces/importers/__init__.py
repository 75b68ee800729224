"""One file for each format that other programs write. Each has `claims(item)` and `read(items)`."""
