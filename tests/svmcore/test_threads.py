from concurrent.futures import ThreadPoolExecutor

import scipy.linalg  # noqa: F401 - loads the second BLAS
from threadpoolctl import ThreadpoolController

from svmcore.threads import single_threaded_blas


def test_any_thread_can_lower_the_blas_count_and_any_other_restore_it():
    blas = ThreadpoolController().select(user_api="blas")

    def counts():
        return {library["num_threads"] for library in blas.info()}

    def here(call, *arguments):
        return call(*arguments)

    def there(call, *arguments):
        return pool.submit(call, *arguments).result()

    original = blas.limit(limits=2)
    try:
        with ThreadPoolExecutor(1) as pool:
            for enter, leave in ((here, here), (there, here), (here, there), (there, there)):
                enter((limit := single_threaded_blas()).__enter__)
                inside = counts()
                leave(limit.__exit__, None, None, None)
                assert (inside, counts()) == ({1}, {2})
    finally:
        with original:  # leaving it restores the counts, and frees them for other threads
            pass
