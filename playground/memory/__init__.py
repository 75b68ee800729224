"""Memory strategies, one to a file. playground/service/registry.py lists them."""
