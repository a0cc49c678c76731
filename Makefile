PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Setuptools would warn about every editable install of a namespace package.
INSTALL := PYTHONWARNINGS=ignore $(BIN)/python -m pip install --constraint constraints.txt
CPU_TORCH := https://download.pytorch.org/whl/cpu
FIRST_STEP := import torch, rholink.quantum as q; c = q.ansatz('s2d', 10, 1); \
	q.QuantumLayer(c, c.parameters)(torch.rand(100, 18, requires_grad=True)).sum().backward()
TYPING := build/typing/rholink

# The recipes read these from the environment, so that the shell never parses a user's text.
export DATA OUT MODEL DEVICE SAMPLES MAX_QPU_SECONDS DRY_RUN EPSILON ENTANGLED
OUT_OPTION := $${OUT:+--out="$$OUT"}
MODEL_AND_DATA := $${MODEL:+-- "$$MODEL"} $${DATA:+"$$DATA"}

.PHONY: simulate run-ibm noise test lint bench bench-full bench-product readme-picture has-account has-model
# The quick checks must come before the installation.
.NOTPARALLEL:

simulate: $(VENV)/.has-rholink
	@$(BIN)/rholink simulate $(OUT_OPTION) $${DATA:+-- "$$DATA"}

run-ibm: has-account has-model $(VENV)/.has-rholink
	@$(BIN)/rholink evaluate --backend ibm $${DEVICE:+--device="$$DEVICE"} $${SAMPLES:+--samples="$$SAMPLES"} \
		$${MAX_QPU_SECONDS:+--max-qpu-seconds="$$MAX_QPU_SECONDS"} $${DRY_RUN:+--dry-run} \
		$${EPSILON:+--epsilon="$$EPSILON"} $${ENTANGLED:+--entangled} $(OUT_OPTION) $(MODEL_AND_DATA)

noise: has-model $(VENV)/.has-rholink
	@$(BIN)/rholink noise $(OUT_OPTION) $(MODEL_AND_DATA)

test: $(VENV)/.has-test $(VENV)/.has-cluster
	@# Threads that spin while they wait would take the other worker's core.
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p $(TYPING)
	@for part in classical hardware pipelines quantum; do ln -sfn ../../../$$part $(TYPING)/$$part; done
	$(BIN)/mypy -p rholink
	PYTHONPATH=build/typing $(BIN)/lint-imports

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks quick

bench-full: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks full

bench-product: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.product

readme-picture: $(VENV)/.has-rholink
	rm -rf build/tour
	$(BIN)/rholink simulate --out build/tour
	cp build/tour/transcoder-received.png docs/received.png

# Spares a user without an account the installation. rholink itself looks more closely.
has-account:
	@case "$$DEVICE" in fake_*) exit;; esac; \
	[ -n "$$QISKIT_IBM_TOKEN" ] || grep -qs '"token"' "$$HOME/.qiskit/qiskit-ibm.json" || { \
		echo "No IBM Quantum credentials were found. Create a free account and an API key at" \
			"https://quantum.cloud.ibm.com, then set QISKIT_IBM_TOKEN or call" \
			"QiskitRuntimeService.save_account(token=…). To rehearse on a simulated device, run:" \
			"make run-ibm DEVICE=fake_fez" >&2; exit 2; }

has-model:
	@[ -z "$$DATA" ] || [ -n "$$MODEL" ] || { \
		echo "DATA needs the model that it is for. Add MODEL=poses, MODEL=digits or a run folder." >&2; exit 2; }

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-rholink: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing rholink into $(VENV). The first time takes a few minutes." >&2
ifeq ($(TORCH),cpu)
	@$(INSTALL) --index-url $(CPU_TORCH) --no-deps torch >&2
else
	@echo "On Linux, torch brings about 3 GB of CUDA libraries. Without a GPU, stop now and run:" \
		"make $(MAKECMDGOALS) TORCH=cpu" >&2
endif
	@$(INSTALL) --editable . >&2
	@$(BIN)/python -c "$(FIRST_STEP)"
	@touch $@

$(VENV)/.has-%: $(VENV)/.has-rholink
	$(INSTALL) --editable ".[$*]"
	@touch $@
