from tests.support.fake_node import node

__all__ = ["node"]
