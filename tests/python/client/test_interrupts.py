"""Ctrl-C ends every kind of wait, and the session goes on."""

from client_helpers import run_python


def test_every_wait_ends_and_leaves_the_session_usable(start_daemon, tmp_path):
    daemon = start_daemon()
    script = f"""
        import asyncio, os, psutil, signal, threading, time
        os.chdir({str(tmp_path)!r})
        session, host = tensord.connect(), np.ones(2**20)
        x, stream = tensord.asarray(host), session.create_stream()
        tensord.save("x.npy", x)
        daemon = psutil.Process({daemon.process.pid})
        waits = [
            lambda: float(x[0]), lambda: repr(x), lambda: x[x > 0].shape, lambda: np.from_dlpack(x),
            lambda: tensord.asarray(host), lambda: stream.upload_async(host),
            lambda: stream.download_async(x).result(), lambda: stream.download_async(x).result(60),
            lambda: tensord.save("x.npy", x), lambda: tensord.load("x.npy"),
            lambda: asyncio.run(tensord.fetch(x)),
            session.stats, session.devices, tensord.explain, tensord.connect,
        ]
        for wait in waits:
            daemon.suspend()
            while daemon.status() != psutil.STATUS_STOPPED:
                time.sleep(0.001)
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                wait()
            except KeyboardInterrupt:
                print("stopped", end=" ")
            finally:
                daemon.resume()
            session.sync()
            assert int(tensord.sum(x)) == 2**20
        print(os.listdir(), np.load("x.npy").all())
    """
    done = run_python(script, daemon.env)
    assert (done.stdout, done.stderr) == ("stopped " * 15 + "['x.npy'] True\n", "")


def test_an_interrupt_that_is_no_signal_ends_a_wait(start_daemon):
    daemon = start_daemon()
    script = f"""
        import _thread, os, signal, threading
        x = tensord.ones(1)
        os.kill({daemon.process.pid}, signal.SIGSTOP)
        threading.Timer(0.05, _thread.interrupt_main).start()  # As IDLE and Jupyter on Windows do.
        try:
            for _ in range(10_000):
                float(x)
        except KeyboardInterrupt:
            os.kill({daemon.process.pid}, signal.SIGCONT)
            print(float(x))
    """
    assert run_python(script, daemon.env).stdout == "1.0\n"


def test_an_interrupt_that_leaves_a_future_locked_stalls_nothing(daemon):
    script = """
        import threading
        stream, enter = tensord.create_stream(), threading.Condition.__enter__

        def interrupted_once_locked(condition):
            enter(condition)
            if threading.get_ident() == threading.main_thread().ident:
                raise KeyboardInterrupt

        uses = [lambda: future.result(), lambda: future.result(timeout=60), lambda: future.done()]
        for use in *uses, lambda: future.add_done_callback(id):
            future = stream.download_async(tensord.ones(2**22))
            threading.Condition.__enter__ = interrupted_once_locked
            try:
                use()
            except KeyboardInterrupt:
                pass
            threading.Condition.__enter__ = enter
            tensord.sync()
            print(future.done(), future.result().all())
    """
    assert run_python(script, daemon.env).stdout == "True True\n" * 4
