# The examples that run real models. They and the benchmarks share one environment of peers.

WITH_PEERS = TDC=$(abspath $(BUILD)/tdc) PYTHONPATH=$(abspath $(BUILD)/python) $(BENCH_VENV)/bin/python

.PHONY: peers gpt2 resnet digits test-peers
peers:
	$(NEED) build python extension bench
	$(VENV) $(BENCH_VENV) bench/requirements.txt
	@$(MAKE) all python

gpt2: peers
	$(WITH_PEERS) examples/gpt2/generate.py $(ARGS)

resnet: peers
	$(WITH_PEERS) examples/resnet/classify.py $(ARGS)

digits: peers
	$(WITH_PEERS) examples/digits/train.py $(ARGS)

# The tests that `make test` skips for want of PyTorch, JAX or Numba.
test-peers: peers
	TD_VERIFY=1 $(WITH_PEERS) -m pytest -q -n $(JOBS) tests/gradients/test_pytorch.py \
		tests/library/test_nn_reference.py tests/python \
		'tests/examples/test_manual.py::test_page[docs/random.md]'
