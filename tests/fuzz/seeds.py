"""Writes the inputs that the fuzzers start from: seeds.py TDC FOLDER."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
TEXTS = {
    "csv": ["Title\n\nx,y\n1,2.5\n-3e2,nan\n", '\ufeffa;b\r\n"1,5";2\r\n;\r\n', "1\t2\n3\t4"],
    "device": ["cpu", "cuda:1", "/job:a/replica:0/task:0/device:GPU:2", "gpu:0"],
}
STATES = """fn main() {
  randn([1])
  let g = Generator(1, algorithm="philox")
  (get_rng_state(), get_rng_state(generator=g), zeros([16], dtype=u8))
}"""


def main(tdc, top):
    folders = {name: top / name for name in [*TEXTS, "source", "npy", "safetensors", "state"]}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    for name, texts in TEXTS.items():
        for position, text in enumerate(texts):
            (folders[name] / str(position)).write_bytes(text.encode())
    for path in [*ROOT.glob("tests/lang/**/*.td"), *ROOT.glob("examples/*.td")]:
        shutil.copy(path, folders["source"])
    arrays = [np.eye(3, dtype=">f4").T, np.array(True), np.zeros((0, 2), "f2"), np.arange(4)]
    for position, array in enumerate(arrays):
        np.save(folders["npy"] / str(position), array)
    tensors = {"a.0": np.arange(3), 'é"\n': np.ones((1, 2), "f2")}
    save_file(tensors, folders["safetensors"] / "0", metadata={"format": "pt"})
    (top / "states.td").write_text(STATES)
    subprocess.run([tdc, "run", top / "states.td", "-o", top / "states.safetensors"], check=True)
    for key, state in load_file(top / "states.safetensors").items():
        (folders["state"] / key).write_bytes(state.tobytes())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
