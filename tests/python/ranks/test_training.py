"""Each kind of parallelism trains the same model through Rankwire and through Gloo."""

import pytest
import torch
import torch.distributed as dist
from job import RANK, SIZE
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


def ddp(model, mesh):
    return DistributedDataParallel(model, process_group=mesh.get_group(), bucket_cap_mb=1e-4)


def ddp_that_finds_unused_parameters(model, mesh):
    model.unused = nn.Parameter(torch.ones(2))
    return DistributedDataParallel(model, process_group=mesh.get_group(), find_unused_parameters=True)


def fsdp2(model, mesh):
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model, mesh):
    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def train(wrap, mesh):
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(8, 12), nn.Tanh(), nn.Linear(12, 4)), mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(0 if wrap is tensor_parallel else RANK)
    inputs, losses = torch.randn(16, 8), []
    for _ in range(8):
        loss = (model(inputs) - inputs[:, :4]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, [each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()]


@pytest.fixture(scope="module")
def gloo_mesh():
    return DeviceMesh.from_group(dist.new_group(backend="gloo"), "cpu", mesh_dim_names=("gloo",))


@pytest.mark.parametrize("wrap", [ddp, ddp_that_finds_unused_parameters, fsdp2, tensor_parallel])
def test_training_agrees_with_gloo(wrap, gloo_mesh):
    mesh = init_device_mesh("cpu", (1, SIZE), mesh_dim_names=("alone", "rankwire"))["rankwire"]
    assert [dist.get_backend(each.get_group()) for each in (mesh, gloo_mesh)] == ["rankwire", "gloo"]
    losses, parameters = train(wrap, mesh)
    assert losses[-1] < 0.9 * losses[0]
    torch.testing.assert_close((losses, parameters), train(wrap, gloo_mesh), rtol=1e-5, atol=1e-6)
