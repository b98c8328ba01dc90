from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from filterd.config.settings import Settings
from filterd.store import open_store
from filterd.store.read_only import open_query_runner


def test_threads_that_run_one_statement_each_get_their_own_rows(tmp_path):
    settings = Settings(state=tmp_path)
    with closing(open_store(settings)) as store:
        store.database.read_counters()
    statement = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200) SELECT ? + max(i) FROM n"
    with open_query_runner(settings) as run_query, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda number: run_query(statement, [number]), range(3000)))
    assert results == [[(number + 200,)] for number in range(3000)]
