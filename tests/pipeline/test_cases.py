from tests.pipeline.cases import Cases


class TestLocalEngine(Cases):
    pass
