"""Runs each shape of stack that test_cpython.py looks for. Arguments: native.c's library, then shapes."""
import asyncio
import ctypes
import gc
import os
import sys
import threading
import time

SECONDS = 0.1
native = ctypes.CDLL(sys.argv[1])
native.native_even.argtypes = native.native_odd.argtypes = [ctypes.c_double]


def until_spent():
    end = time.thread_time() + SECONDS
    return iter(lambda: time.thread_time() < end, False)


def burn():
    for _ in until_spent():
        for i in range(20000): i * i  # noqa: E701 the hot line


class Größe:
    def 計算(self):
        def 𠮷():
            burn()
        𠮷()


def names():
    Größe().計算()


class Point:
    def __init__(self, work):
        if work:
            burn()


def constructor():
    for turn in range(5000):  # enough for the call to be specialised
        Point(turn == 4999)


def inner_generator():
    yield burn()


def outer_generator():
    yield from inner_generator()


def generators():
    list(outer_generator())


async def inner_coroutine():
    await asyncio.sleep(0)
    burn()


async def outer_coroutine():
    await inner_coroutine()


def coroutines():
    asyncio.run(outer_coroutine())


def called_back():
    native.native_even(SECONDS)
    return 0


def callback():
    native.native_relay(ctypes.CFUNCTYPE(ctypes.c_int)(called_back))


def left_key(x):
    return x


def right_key(x):
    return -x


def left_caller(items):
    return max(items, key=left_key)


def right_caller(items):
    return max(items, key=right_key)


def reentry():
    """Spends its time entering and leaving the eval loop, over what the other call left on the stack."""
    for _ in range(3):
        for _ in until_spent():
            for _ in range(2000):
                left_caller((1, 2))
                right_caller((1, 2))


def collector():
    heap = [[i] for i in range(100000)]
    for _ in until_spent():
        gc.collect()
    return heap


def in_child():
    burn()
    os._exit(0)


def fork():
    os.waitpid(os.fork() or in_child(), 0)


def reuse():
    """Functions alike in all but name and callee, each made where the last one was freed."""
    for turn in range(30):
        side = ("evn", "odd")[turn % 2]
        scope = {"work": (native.native_even, native.native_odd)[turn % 2]}
        seconds = SECONDS if turn < 2 else 0.004
        exec(compile(f"def made_{side}(): work({seconds})", f"<{side}>", "exec"), scope)
        scope[f"made_{side}"]()
        scope.clear()


def descend(levels):
    return descend(levels - 1) if levels else burn()


def deep():
    descend(900)


def too_deep():
    sys.setrecursionlimit(200000)
    descend(100000)


def with_gil():
    burn()


def without_gil():
    native.native_odd(SECONDS)


def threads():
    running = [threading.Thread(target=target) for target in (with_gil, without_gil)]
    for thread in running:
        thread.start()
    for thread in running:
        thread.join()


def crowd():
    """Starts more idle threads than the walker searches, and gives the daemon time to see them."""
    threading.stack_size(1 << 16)
    for _ in range(9000):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    end = time.monotonic() + 2.5
    while time.monotonic() < end:
        native.native_even(0.01)


def subinterpreter():
    import _interpreters
    _interpreters.exec(_interpreters.create(), "def inside():\n  for i in range(5000000): i * i\ninside()")


for shape in sys.argv[2:]:
    globals()[shape]()
if "perf" in sys._xoptions:
    os.unlink(f"/tmp/perf-{os.getpid()}.map")
os._exit(0)
