"""Tensors beyond 2^31 elements."""

import os

import pytest

GIGABYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30


@pytest.mark.skipif(GIGABYTES < 8, reason="needs 8 GB of memory")
def test_offsets_need_64_bits(td):
    if td.placing and td.is_simulated:
        pytest.skip("the simulator would need ten times the memory")
    source = """
        fn main(rows: i64) {
          var x = zeros([rows, 32768], dtype=u8)
          x[-1, -1] = 7
          print((x + 1)[-1, -1], sum(x + 1), argmax(x), max(x.T[-1]))
        }"""
    count = 65537 * 32768
    assert td.output(source, rows=65537) == f"8 {count + 7} {count - 1} 7\n"
