"""Loops over a long signal, which keep a small state or append what passes a test."""

import numpy as np
import pytest
from as_written import assert_runs_as_written, listing

from support import MODES

RNG = np.random.default_rng(0)


def signal(length, low=-9):
    return RNG.integers(low, 9, length).astype(np.int32)


STATES = {
    "cascade": """
        var y = x
        var z = k
        for t in range(len(x)):
          var v = x[t]
          for s in range(4):
            let o = v + z[s, 0]
            z[s, 0] = k[s, 1] * v - o + z[s, 1]
            z[s, 1] = v - k[s, 2] * o
            v = o
          y[t] = v
        (y, z)""",
    "shifts under a branch": """
        var y = x
        var z = k
        for t in range(len(x)):
          if x[t] > 0:
            for s in range(1, 4):
              z[s, 2] += z[s - 1, 2]
            y[t] = z[3, 2]
          if y[t] == 77:
            break
          z[0, 2] = x[t]
        (y, z)""",
    "a place from data": """
        var y = x
        var z = k
        for t in range(len(x)):
          for s in range(1, 4):
            z[s, 0] += z[s - 1, x[t] % 4]
          y[t] = z[3, 0]
        (y, z)""",
    "past its end": """
        var y = x
        var z = k
        for t in range(len(x)):
          for s in range(4):
            if x[t] == 8:
              z[s, 0] += z[s + 1, 0]
        (y, z)""",
}


@MODES
@pytest.mark.parametrize("name", STATES)
def test_a_small_state_is_stepped_as_written(td, options, name):
    for length in (1, 300):
        k = signal(16).reshape(4, 4)
        assert_runs_as_written(td, STATES[name], options, x=signal(length), k=k)


@pytest.mark.parametrize("name", list(STATES)[:2])
def test_no_loop_over_the_state_is_left(td, name):
    x, k = signal(300), signal(16).reshape(4, 4)
    assert listing(td, STATES[name], "write out small states", x=x, k=k).count("= loop") == 1


APPENDS = {
    "positives": """
        var y = room
        var n = 0
        for i in range(len(x)):
          if x[i] > 0:
            y[n] = x[i]
            n += 1
        (y, n)""",
    "peaks": """
        var y = room
        var n = 0
        var last = x[0]
        for i in range(len(x) - 2, 0, -1):
          let rise = x[i] - x[i - 1]
          if rise > 0 and x[i] > x[i + 1]:
            if rise != last:
              y[n] = rise - last
              n += 1
            last = rise
        (y, n, last)""",
    "needs an earlier step": """
        var y = room
        var n = 0
        for i in range(len(x)):
          if x[i] > y[n]:
            n += 1
            y[n] = x[i] - 3
        (y, n)""",
    "counts the others": """
        var y = room
        var n = 0
        for i in range(len(x)):
          if x[i] > 0:
            y[n] += x[i]
          else:
            n += 1
        (y, n)""",
}


@MODES
@pytest.mark.parametrize("name", APPENDS)
def test_what_passes_is_appended_in_order(td, options, name):
    for length, low, room in [(5001, -9, 6000), (4608, 1, 4700), (4100, -999, 5000), (2, 0, 3)]:
        x = signal(length, low)
        assert_runs_as_written(td, APPENDS[name], options, x=x, room=signal(room))


def test_running_out_of_room_names_the_first_place_beyond_it(td):
    source = """fn main(x: f32[N]) {
      var (y, n) = (zeros([700]), 0)
      for i in range(N) { if x[i] > 0 { y[n] = x[i]; n += 1 } }
      y
    }"""
    done = td.command("run", source, status=1, x=np.float32(signal(5000)))
    assert "index 700 is out of range" in done.stderr


@pytest.mark.parametrize("name", APPENDS)
def test_only_a_test_of_the_signal_is_taken_ahead(td, name):
    after = listing(td, APPENDS[name], "sift loops", x=signal(5000), room=signal(5001))
    assert ("table" in after) == (name in ("positives", "peaks"))
