import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from numba.extending import is_jitted

from algorithms.warmup import exercise_all


def _name(kernel):
    return f"{kernel.__module__}.{kernel.__name__}"


def _callees(kernel):
    function = kernel.py_func
    return filter(is_jitted, map(function.__globals__.get, function.__code__.co_names))


def _kernels_and_those_reached():
    exercise_all()
    modules = [module for name, module in sys.modules.items() if name.startswith("algorithms.")]
    kernels = {value for module in modules for value in vars(module).values() if is_jitted(value)}
    reached = [kernel for kernel in kernels if kernel.signatures]
    # A kernel that comes from the cache has those that it calls built in, and they get no signature.
    for kernel in reached:
        reached.extend(set(_callees(kernel)).difference(reached))
    return set(map(_name, kernels)), set(map(_name, reached))


def test_the_warm_up_reaches_every_kernel():
    # In a new process, where no other test has called any.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        kernels, reached = pool.submit(_kernels_and_those_reached).result()
    assert "algorithms.numerics.neighbors._search_groups" in kernels
    assert kernels - reached == set()
