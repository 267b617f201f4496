import sqlite3

from semel.store.database import Batch
from semel.store.drivers.sqlite.dialect import sqlite_statements


def test_a_batch_of_any_size_arrives_whole_through_few_distinct_statements():
    connection, texts = sqlite3.connect(":memory:"), set()
    for size in range(200):
        batch = Batch("n integer", [(n,) for n in range(size)])
        statements = list(sqlite_statements("SELECT n + ? FROM batch", [1], batch))
        found = [n for statement in statements for (n,) in connection.execute(*statement)]
        assert found == list(range(1, size + 1))
        texts.update(text for text, _ in statements)
    connection.close()
    assert len(texts) <= 16  # SQLite keeps each compiled, for every connection
