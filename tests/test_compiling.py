"""What we rely on inside numba and PyTensor, to compile quickly."""

import gc

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numba.core.registry import cpu_target

from jm_bayes.builders.ops import Product
from jm_bayes.kernels import jit
from jm_bayes.kernels.linking import SelfContained


def kernel_and_helper():
    @jit.inner
    def helper(x):
        if len(x) > 3:
            raise ValueError("too long")
        return np.cumsum(x)

    return numba.njit(lambda x: 2 * helper(x), pipeline_class=SelfContained), helper


def test_only_the_kernel_gets_machine_code():
    kernel, helper = kernel_and_helper()
    assert kernel(np.arange(3.0)).tolist() == [0, 2, 6]
    with pytest.raises(ValueError, match="too long"):
        kernel(np.arange(4.0))
    (compiled,) = helper.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)


def test_other_numba_code_can_use_what_a_kernel_compiled():
    kernel, helper = kernel_and_helper()
    kernel(np.ones(2))
    assert numba.njit(lambda x: helper(x) + np.cumsum(x))(np.ones(2)).tolist() == [2, 4]

    ordinary = numba.njit(lambda x: x + 1)
    assert numba.njit(lambda x: 3 * ordinary(x), pipeline_class=SelfContained)(1) == 6
    assert ordinary(1) == 2


def test_a_failed_compile_restores_the_settings():
    codegen = cpu_target.target_context.codegen()
    before = codegen._library_class, gc.get_threshold()
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: x.nothing, pipeline_class=SelfContained)(1.0)
    assert (codegen._library_class, gc.get_threshold()) == before


@pytest.mark.parametrize("shape", [(3, 4, 1), (1, 5, 2), (2, 0, 3)])
def test_the_product_is_numpys(shape):
    rng = np.random.default_rng(1)
    left, right = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
    inputs = pt.dmatrix(), pt.dmatrix()
    product = pytensor.function(inputs, Product()(*inputs), mode="NUMBA")
    np.testing.assert_allclose(product(left, right), left @ right, atol=1e-14)


def test_a_kernel_lends_its_copies_to_no_other_code():
    # The optimiser drops the unused argument from the kernel's copy, which is too long to inline.
    @jit.inner
    def helper(unused, x):
        return np.sort(x)[0] + np.median(x)

    def twice(x):
        return helper(0.5, x) + helper(1.5, x + 1)

    x = np.array([3.0, 1.0, 2.0])
    assert numba.njit(twice, pipeline_class=SelfContained)(x) == 8
    engine = cpu_target.target_context.codegen()._engine
    (compiled,) = helper.overloads.values()
    assert not engine.get_function_address(compiled.fndesc.mangled_name)
    assert numba.njit(twice)(x) == 8
