"""The kinds of value that `auto` compares.

Each module has `judge(expected, reply)`, which returns None if the expected answer is not of its kind.
"""
