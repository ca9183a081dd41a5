"""A pytest plugin: `--shard 2/8` keeps every eighth test, for machines without pytest-xdist."""


def pytest_addoption(parser):
    parser.addoption("--shard", default="0/1")


def pytest_collection_finish(session):
    number, shards = map(int, session.config.getoption("shard").split("/"))
    session.items[:] = session.items[number::shards]
