"""On CUDA: which stream works, who waits for it, and capturing it."""

import pytest
import torch

import fusegrad
import reference
from cases import (
    CASES,
    assert_agree,
    cotangent_for,
    function_of,
    integers,
    is_float,
    leaves,
    needs_gpu,
    outputs_and_gradients,
    placed,
    tensors_in,
)

pytestmark = needs_gpu


def on_gpu(case):
    return leaves(placed(CASES[case], "cuda"), torch.Tensor.float)


def test_work_is_on_the_current_stream():
    arguments = on_gpu("swiglu")
    x = arguments.pop("x")
    late = torch.zeros_like(x)
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda.synchronize()
        fusegrad.swiglu(x, **arguments)  # opens the stream's context, which waits
        torch.cuda._sleep(10**8)
        y = fusegrad.swiglu(late.copy_(x.detach()), **arguments)
    side.synchronize()
    assert_agree([y], [reference.swiglu(**CASES["swiglu"])], 1e-4)


def test_bad_offsets_raise_at_once_or_at_the_end_of_a_deferral():
    good = on_gpu("hstu_mha")
    bad = good | {"seq_offsets": integers(0, 7, 3).cuda()}
    message = r"seq_offsets\[2\] is 3"
    with pytest.raises(fusegrad.Error, match=message):
        fusegrad.hstu_mha(**bad)
    outputs = []
    with pytest.raises(fusegrad.Error, match=message), fusegrad.deferred_checks():
        with fusegrad.deferred_checks():
            outputs.append(fusegrad.hstu_mha(**bad))
        outputs.append(fusegrad.hstu_mha(**good))
    assert len(outputs) == 2
    assert_agree([fusegrad.hstu_mha(**good)], [reference.hstu_mha(**CASES["hstu_mha"])], 1e-4)


def test_a_deferred_call_does_not_wait():
    arguments = on_gpu("hstu_mha")
    fusegrad.hstu_mha(**arguments)
    with fusegrad.deferred_checks():
        torch.cuda._sleep(10**9)
        fusegrad.hstu_mha(**arguments)
        assert not torch.cuda.current_stream().query()
    assert torch.cuda.current_stream().query()


@pytest.mark.parametrize(
    "case", ["hstu_mha/masks", "chunk_kda/jagged", "lite_mla/jagged", "swiglu"]
)
def test_a_captured_step_replays_on_new_values(case):
    arguments, function = on_gpu(case), function_of(fusegrad, case)
    inputs = list(filter(is_float, arguments.values()))
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()

    def step():
        outputs = tensors_in(function(**arguments))
        return [*outputs, *torch.autograd.grad(outputs, inputs, cotangents)]

    with torch.cuda.stream(side), fusegrad.deferred_checks():
        cotangents = [cotangent_for(y) for y in tensors_in(function(**arguments))]
        step()
        with torch.cuda.graph(graph, stream=side):
            got = step()
        for x in inputs:
            x.detach().mul_(0.5)
        graph.replay()
    halved = leaves(CASES[case], lambda x: x / 2)
    assert_agree(got, outputs_and_gradients(function_of(reference, case), halved), 1e-4)


def test_capturing_a_cold_stream_is_an_error():
    x, cold = torch.ones(4, device="cuda"), torch.cuda.Stream(priority=-1)
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=cold):
        x += 1
        with pytest.raises(fusegrad.Error, match="warm up on the stream"):
            fusegrad.apply("silu", x=x)
