# make wheel            build/tensorworker-VERSION-py3-none-manylinux_2_28_x86_64.whl
# make image            the container image `tensorworker`, with podman or else docker
# make test-wheel       installs that wheel, and one from a git URL, and trains with them; slow
# make test-container   builds the image and runs it with podman; slow, and needs root

PORTABLE := build/wheel
PLATFORM := manylinux_2_28_x86_64
WHEEL := build/tensorworker-$(VERSION)-py3-none-$(PLATFORM).whl
ENGINE ?= $(if $(shell command -v podman),podman,$(if $(shell command -v docker),docker,podman))

.PHONY: portable wheel image test-wheel test-container
portable:
	@tools/build-portable $(PORTABLE)
wheel: portable
	@python3 python/backend/archive.py $(PORTABLE)/root $(PLATFORM) build
image: portable | $(if $(shell command -v $(ENGINE)),,needs-container)
	$(ENGINE) build --network=none --file Containerfile --tag tensorworker .

test-wheel: wheel | needs-tensorflow
	@WHEEL='$(abspath $(WHEEL))' $(PYTEST) tests/system/check_wheel.py
test-container: portable | needs-container needs-tensorflow
	@$(PYTEST) tests/system/check_container.py
