import threading
import time

import pytest

from tracekit.io.pool import Pool


@pytest.mark.parametrize("threads", [1, 3])
def test_items_come_in_turn_and_then_the_error(threads):
    makers = set()

    def slow():
        for item in (0, None, *range(2, 12)):
            time.sleep(0.002)
            makers.add(threading.get_ident())
            yield item
        raise KeyError

    found = []
    with Pool(threads) as pool, pytest.raises(KeyError):
        found.extend(pool.ahead(slow()))
    assert found == [0, None, *range(2, 12)]
    assert (len(makers) > 1) == (threads > 1)
