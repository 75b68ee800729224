"""Tools on services that need no key. docs/reference/tools.md describes them."""
