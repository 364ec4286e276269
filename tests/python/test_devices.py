"""The spellings of a device."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import tdc

LOCAL = "/job:localhost/replica:0/task:0"
ACCEPTED = {
    "cpu": f"cpu cpu:0 cpu:1 CPU CPU:0 /cpu:0 /device:CPU:0 {LOCAL}/device:CPU:0",
    "cuda": "cuda CUDA gpu GPU /device:GPU:*",
    "cuda:0": f"cuda:0 Cuda:0 gpu:0 GPU:0 /gpu:0 /GPU:0 /device:GPU:0 {LOCAL}/device:GPU:0",
    "cuda:1": "cuda:1",
    "cuda:127": "cuda:127",
}
REFUSED = """
    cuda:128 cuda:255 cuda:256 cuda:-1 cuda:+1 cuda:01 cuda:00 cuda:1.0 cuda:a cuda:*
    cuda:2147483648 cuda: cuda0 cuda:0:0 cuda:0,1 0 rocm npu :0
    /job:worker/replica:0/task:1/device:GPU:0 /device:GPU /gpu:0/cpu:0 /physical_device:GPU:0
    mps meta xpu:1 hip:0 xla:0 vulkan opencl tpu /device:TPU:0
"""


def test_every_spelling_gives_the_canonical_name():
    for canonical, spellings in ACCEPTED.items():
        for spelling in spellings.split():
            assert tdc.device(spelling) == tdc.device(f" {spelling}\n") == canonical


def test_other_spellings_are_refused():
    for spelling in [*REFUSED.split(), "", "cuda: 0", "cpu\0", -1, 128, True, 1.0, None]:
        with pytest.raises(tdc.ArgumentError):
            tdc.device(spelling)


def test_a_device_has_a_type_and_an_index_and_equals_its_string():
    for spelling, parts in ("cpu:1", ("cpu", None)), ("gpu", ("cuda", None)), (3, ("cuda", 3)):
        d = tdc.device(spelling)
        assert (d.type, d.index) == parts
        assert d == str(d) == tdc.device(d) == eval(repr(d))
        assert {str(d): 1}[d] == 1
        assert pickle.loads(pickle.dumps(d)).type == d.type


def test_other_libraries_objects_are_known_by_their_attributes():
    for other in [
        np.int64(2),
        SimpleNamespace(type="cuda", index=2),
        SimpleNamespace(platform="gpu", id=10, local_hardware_id=2),
        SimpleNamespace(name="/device:GPU:2", device_type="GPU"),
        SimpleNamespace(to_string=lambda: "/device:GPU:2", device_type="GPU"),
        SimpleNamespace(id=2, pci_bus_id="0000:01:00.0"),
    ]:
        assert tdc.device(other) == "cuda:2"
