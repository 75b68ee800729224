import pytest


@pytest.fixture
def copied_schema():
    """These tests are about the database itself, so each new one goes through the real migrations."""
