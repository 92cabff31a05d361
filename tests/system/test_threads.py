import threading

from ntlstream.system.threads import Pool


def test_a_job_waits_for_a_busy_thread_if_the_system_allows_no_more(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    pool, gate, done = Pool("test"), threading.Event(), threading.Event()
    pool.submit(lambda: gate.wait(60))
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        pool.submit(done.set)
    gate.set()
    assert done.wait(60)
    together = threading.Barrier(4, timeout=60)
    for _ in range(3):
        pool.submit(together.wait)
    together.wait()
