from tests.dedup.cases import Cases


class TestLocalEngine(Cases):
    pass
