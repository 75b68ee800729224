import pytest


@pytest.fixture
def store(playground):
    return playground.store
