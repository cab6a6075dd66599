"""On CUDA: which stream works, who waits for it, and capturing it."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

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
        fusegrad.swiglu(x, **arguments)  # may open a context, which waits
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


def test_capturing_before_any_call_is_an_error(monkeypatch):
    monkeypatch.setattr(fusegrad._contexts, "_contexts", {})
    x = torch.ones(4, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x += 1
        with pytest.raises(fusegrad.Error, match="warm up on cuda:0"):
            fusegrad.apply("silu", x=x)


def capture(function, **arguments):
    """A graph of the call, on the stream that PyTorch keeps for capturing, and its result."""
    function(**arguments)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), torch.no_grad():
        return graph, function(**arguments)


def test_a_deferral_reports_a_replay_on_any_stream():
    arguments = on_gpu("hstu_mha")
    graph, _ = capture(fusegrad.hstu_mha, **arguments)
    arguments["seq_offsets"][1] = 999
    torch.cuda.synchronize()
    for stream in torch.cuda.current_stream(), torch.cuda.Stream():
        with (
            pytest.raises(fusegrad.Error, match=r"seq_offsets\[1\] is 999"),
            fusegrad.deferred_checks(),
            torch.cuda.stream(stream),
        ):
            torch.cuda._sleep(10**8)
            graph.replay()
        with fusegrad.deferred_checks():  # which must find nothing left over
            pass


def test_a_caught_error_does_not_hide_a_deferred_one():
    good = on_gpu("hstu_mha")
    with pytest.raises(fusegrad.Error, match=r"seq_offsets\[2\] is 3"), fusegrad.deferred_checks():
        fusegrad.hstu_mha(**good | {"seq_offsets": integers(0, 7, 3).cuda()})
        with pytest.raises(fusegrad.Error, match="does not fit"):
            fusegrad.hstu_mha(**good | {"k": good["k"][1:]})


@pytest.mark.parametrize("case", ["hstu_mha/masks", "chunk_kda/jagged", "swiglu"])
def test_make_graphed_callables(case):
    arguments = on_gpu(case)
    names = [name for name, x in arguments.items() if is_float(x)]

    def call(*floats):
        return function_of(fusegrad, case)(**arguments | dict(zip(names, floats, strict=True)))

    gc.collect()  # an earlier test's graph would spoil the capture if it were freed during it
    graphed = torch.cuda.make_graphed_callables(
        lambda *floats: tuple(tensors_in(call(*floats))), tuple(arguments[name] for name in names)
    )
    got = outputs_and_gradients(
        lambda **given: graphed(*(given[name] for name in names)),
        leaves(arguments, lambda x: x / 2),
    )
    halved = leaves(CASES[case], lambda x: x / 2)
    assert_agree(got, outputs_and_gradients(function_of(reference, case), halved), 1e-4)


def test_each_replay_drops_other_elements():
    arguments = on_gpu("hstu_compute_output") | {"training": True}
    graph, y = capture(fusegrad.hstu_compute_output, **arguments)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert not torch.equal(y, first)


def test_two_graphs_replay_at_once():
    """A sum goes through the workspace, which the graphs would then both write."""
    inputs = [torch.full((4096, 1024), value, device="cuda") for value in (1.0, 2.0)]
    made = [capture(lambda x: [fusegrad.apply("sum", x=x) for _ in range(20)], x=x) for x in inputs]
    streams = [torch.cuda.Stream() for _ in made]
    for _ in range(10):
        for (graph, _), stream in zip(made, streams, strict=True):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(10**6)
                graph.replay()
        torch.cuda.synchronize()
        for (_, results), x in zip(made, inputs, strict=True):
            assert {y.item() for result in results for y in result.values()} == {x.sum().item()}


def test_new_streams_and_threads_need_no_context(monkeypatch):
    arguments = on_gpu("swiglu")
    wanted = fusegrad.swiglu(**arguments)
    torch.cuda.synchronize()
    monkeypatch.delattr(fusegrad._native, "open_context")

    def on_a_new_stream():
        with torch.cuda.stream(torch.cuda.Stream()):
            return torch.equal(fusegrad.swiglu(**arguments), wanted)

    with ThreadPoolExecutor(1) as pool:
        assert on_a_new_stream() and pool.submit(on_a_new_stream).result()


def test_a_first_call_works_with_all_free_memory_in_pytorchs_cache(monkeypatch):
    monkeypatch.setattr(fusegrad._contexts, "_contexts", {})
    arguments, blocks = on_gpu("swiglu"), []
    for size in 1 << 30, 1 << 24:
        with suppress(torch.cuda.OutOfMemoryError):
            while True:
                blocks.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    blocks.clear()
    assert_agree([fusegrad.swiglu(**arguments)], [reference.swiglu(**CASES["swiglu"])], 1e-4)
