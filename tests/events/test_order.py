import heapq

from hypothesis import given
from hypothesis import strategies as st

from tracekit.events.order import merge
from tracekit.model.batch import LOST, blank_batch


def batch_of(rows, cpu):
    batch = blank_batch(b"".join(payload for _, _, payload in rows), len(rows), cpu, cpu % 2)
    at = 0
    for i, (time, kind, payload) in enumerate(rows):
        batch.time[i], batch.raw_time[i], batch.kind[i], batch.pid[i] = time, time // 2, kind, -i
        batch.offset[i], batch.size[i] = at, len(payload)
        at += len(payload)
    return batch


def rows_of(batches):
    return [
        (b.time[i], b.raw_time[i], b.kind[i], b.pid[i], b.cpu[i], b.buffer[i], b.payload(i))
        for b in batches
        for i in range(b.rows)
    ]


times = st.integers(0, 9) | st.just(2**64 - 1)
row = st.tuples(times, st.integers(0, 3), st.binary(max_size=200))


@given(st.lists(st.lists(st.lists(row, max_size=4), max_size=3), max_size=7), st.integers(1, 9))
def test_merges_the_next_rows_of_streams_with_ties_to_the_first(streams, rows):
    streams = [[batch_of(each, cpu) for each in stream] for cpu, stream in enumerate(streams)]
    merged = list(merge(streams, rows))
    assert rows_of(merged) == list(heapq.merge(*map(rows_of, streams), key=lambda row: row[0]))
    assert all(0 < batch.rows <= rows for batch in merged)


def test_a_mark_stays_before_its_event():
    marked = [batch_of([(5, LOST, b"")], 1), batch_of([(5, 2, b"")], 1)]
    merged = merge(
        [[batch_of([(5, 1, b""), (6, 3, b"")], 0)], marked, [batch_of([(5, 4, b"")], 2)]]
    )
    assert [row[2] for row in rows_of(merged)] == [1, LOST, 2, 4, 3]


def test_holds_one_batch_of_each_stream():
    pulled = []

    def stream(cpu):
        for time in range(100):
            pulled.append(cpu)
            yield batch_of([(time, 1, b""), (time, 1, b"")], cpu)

    next(merge([stream(cpu) for cpu in range(300)], 1))
    assert pulled == list(range(300))
