# make          builds build/allocprof, and installs nothing
# make demo     installs missing packages, builds, and profiles the example
# make test     installs missing packages and test runtimes, builds, and runs the tests' short form
# make bench    measures cost beside a floor and beside peers
# make lint | format | install | uninstall | deb | dist | clean
# demo, test, bench and lint call sudo where they need root.

BUILD ?= build
PREFIX ?= /usr/local
ARCH := $(subst aarch64,arm64,$(shell uname -m))
CLANG ?= clang
# Debian keeps it off an ordinary user's PATH.
BPFTOOL ?= PATH="$$PATH:/usr/sbin" bpftool
PKG_CONFIG ?= pkg-config
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g
MAKEFLAGS += --no-print-directory
JOBS := $(shell nproc)
# One more than the cores, as tests often wait.
WORKERS ?= $(shell echo $$(($(JOBS) < 4 ? $(JOBS) + 1 : 4)))

BUILD_PACKAGES := gcc libc6-dev clang bpftool pkgconf libbpf-dev libelf-dev libdw-dev \
	libiberty-dev libjansson-dev libglib2.0-dev zlib1g-dev
TEST_PACKAGES := g++ binutils libcmocka-dev python3-pytest python3-dev python3-numpy valgrind \
	libjemalloc-dev libgoogle-perftools-dev libmimalloc-dev musl-tools sqlite3 jq \
	redis-tools libdevel-nytprof-perl golang-go rustc qemu-system-x86 busybox-static cpio \
	python3-pytest-xdist debootstrap util-linux procps gdb strace libc++-dev libc++abi-dev
BENCH_PACKAGES := bpftrace heaptrack
LINT_PACKAGES := clang-format clang-tidy flake8 mypy shellcheck

LIBRARIES := libbpf libelf libdw jansson glib-2.0 zlib
# Of the libraries that pkg-config is not asked about.
HEADERS := libiberty/demangle.h
WARNINGS = -Wall -Wextra $(FATAL_WARNINGS)
GENERATED := $(BUILD)/generated
SHARED_HEADERS := -Ibpf -Ibpf/arch/$(ARCH) -Iuser/arch/$(ARCH)
KERNEL_HEADERS := vmlinux/vmlinux.h $(wildcard bpf/arch/$(ARCH)/arch_kernel_types.h)
KERNEL_TYPES := $(shell sed -n 's/^struct \(\w*\) {$$/\1/p; s/^} \(\w*\);$$/\1/p' $(KERNEL_HEADERS))
library_flags = $(CPPFLAGS) $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(1)))
USER_FLAGS = -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -Iuser $(SHARED_HEADERS) -isystem $(GENERATED) \
	-DKERNEL_TYPES='"$(KERNEL_TYPES)"' \
	$(call library_flags,$(LIBRARIES))
USER_LIBS = $(LDFLAGS) $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) $(ARCH_LIBS) -liberty -lm
# The kernel fixes the parameters of programs and callbacks, used or not.
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g $(WARNINGS) -Wno-unused-parameter -Ivmlinux \
	$(SHARED_HEADERS) $(call library_flags,libbpf) -idirafter /usr/include/$(shell $(CC) -dumpmachine)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

# It defines malloc, so test programs, which have a sanitizer's, are linked without it.
OUT_OF_MEMORY := user/out_of_memory.c
SOURCES := $(filter-out user/lib/% user/package/% user/arch/% $(OUT_OF_MEMORY), \
	$(shell find user -name '*.c')) \
	$(filter-out user/arch/$(ARCH)/lib/%,$(shell find user -path 'user/arch/$(ARCH)/*.c'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_SOURCES := $(wildcard bpf/*/*.bpf.c)
SKELETONS := $(patsubst %.bpf.c,$(GENERATED)/%.skel.h,$(BPF_SOURCES:bpf/%=%))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))

.PHONY: all demo test test-unit test-e2e test-vm test-programs bench lint format install uninstall clean
.PHONY: check-requirements lint-packages sanitized unit-programs switchable
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/allocprof

# A newer compiler's warning should stop our checks, and nobody else's build.
lint test test-unit test-e2e test-fuzz test-vm test-programs: export FATAL_WARNINGS := -Werror

# The files that install makes, and the folders that only they use, innermost first.
INSTALLED = $(PREFIX)/bin/allocprof
INSTALLED_FOLDERS =

# Each of these adds its own products, and what they need, to all, install and the lists above.
include $(wildcard user/arch/$(ARCH)/arch.mk user/*/*.mk tests/*/*.mk)

# ---- Root ----

IS_ROOT := $(filter 0,$(shell id -u))
comma := ,
space := $(subst ,, )
KEPT_VARIABLES = MAKEFLAGS CI $(sort $(filter ALLOCPROF_%,$(.VARIABLES)))

# $(call as_root,WHAT FOR) COMMAND
as_root = $(if $(IS_ROOT),, \
	command -v sudo >/dev/null || { \
		echo "root is needed to" $(1) "but there is no sudo; run make as root" >&2; exit 1; }; \
	sudo --preserve-env=$(subst $(space),$(comma),$(KEPT_VARIABLES)))

# sudo has a PATH of its own. The user's micromamba is found after all that is on it.
ifneq ($(MICROMAMBA_DIR),)
export PATH := $(PATH):$(MICROMAMBA_DIR)
endif

# What sudo built should not stand in the way of a later plain make, however the line ends.
giving_back = $(if $(and $(IS_ROOT),$(SUDO_UID)), \
	trap 'chown -fR "$(SUDO_UID):$(SUDO_GID)" $(BUILD)' EXIT; trap 'exit 1' HUP INT TERM;)

# ---- Packages ----

missing = $$(for p in $(1); do \
	dpkg-query -W -f '$${db:Status-Status}\n' $$p 2>/dev/null | grep -qx installed || echo $$p; done)

# No package in these lists may start a service: redis-tools has Redis's server under another name.
define install_packages
	@missing=$(call missing,$(1)); \
	[ -z "$$missing" ] || ! command -v apt-get >/dev/null || { \
		$(call as_root,install $$missing) sh -c 'apt-get update && DEBIAN_FRONTEND=noninteractive \
			apt-get install -y --no-install-recommends "$$@"' sh $$missing; }
endef

# The tools say what is there, however it was installed. dpkg only helps with the advice.
check-requirements:
	@[ -d user/arch/$(ARCH) ] || { echo "allocprof runs on" $$(ls user/arch) "but not $(ARCH)"; exit 1; }
	@exec 2>/dev/null; lacking=$$( \
		for tool in $(firstword $(CC)) $(firstword $(CLANG)) $(firstword $(PKG_CONFIG)) protoc-c; do \
			command -v $$tool >/dev/null || echo $$tool; done; \
		$(BPFTOOL) version >/dev/null || echo bpftool; \
		for name in $(LIBRARIES); do $(PKG_CONFIG) --exists $$name || echo $$name; done; \
		for name in $(HEADERS); do \
			$(CC) $(CPPFLAGS) $(CFLAGS) -M -include $$name -xc /dev/null >/dev/null || echo $$name; done); \
	[ -n "$$lacking" ] || exit 0; \
	echo "not found:" $$lacking; \
	packages=$(call missing,$(BUILD_PACKAGES)); \
	! command -v dpkg-query >/dev/null || [ -z "$$packages" ] || \
		echo "missing packages; run: sudo apt-get install" $$packages; \
	echo "for libraries in other places, set PKG_CONFIG_PATH, CPPFLAGS and LDFLAGS"; exit 1

# ---- The program ----

$(BUILD)/.gitignore: | check-requirements
	@mkdir -p $(BUILD) && echo '*' > $@

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | $(BUILD)/.gitignore
	@mkdir -p $(@D) && echo "  BPF   $<"
	@$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

# Linking drops the DWARF, which the skeleton would embed. clang-tidy cannot see libbpf free it.
$(GENERATED)/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D) && $(BPFTOOL) gen object $(<:.o=.linked.o) $<
	@{ echo '#include "core/abi.h" // NOLINTBEGIN(clang-analyzer-unix.Malloc)' && \
		$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name $(*F)_bpf && \
		echo '// NOLINTEND(clang-analyzer-unix.Malloc)'; } > $@

# -MD, as the generated headers count as the system's.
$(BUILD)/%.o: %.c | $(BUILD)/.gitignore $(SKELETONS)
	@mkdir -p $(@D) && echo "  CC    $<"
	@$(CC) $(USER_FLAGS) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/user/probe/kernel_types.o: $(KERNEL_HEADERS)

$(BUILD)/allocprof: $(OBJECTS) $(OUT_OF_MEMORY:%.c=$(BUILD)/%.o)
	@echo "  LINK  $@"
	@$(CC) $(CFLAGS) $^ $(USER_LIBS) -o $@

install: all
	install -D -m 755 $(BUILD)/allocprof $(DESTDIR)$(PREFIX)/bin/allocprof

uninstall:
	rm -f $(addprefix $(DESTDIR),$(INSTALLED))
	@for folder in $(addprefix $(DESTDIR),$(INSTALLED_FOLDERS)); do \
		[ ! -d $$folder ] || rmdir --ignore-fail-on-non-empty $$folder || exit 1; done

clean:
	rm -rf $(BUILD)

# ---- The example ----

$(BUILD)/examples/%: examples/%.c | $(BUILD)/.gitignore
	@mkdir -p $(@D) && echo "  CC    $<"
	@$(CC) $(WARNINGS) -O2 -g -pthread $< -o $@

demo:
	$(call install_packages,$(BUILD_PACKAGES))
	@$(giving_back) $(MAKE) -j$(JOBS) all $(BUILD)/examples/leaky-server
	@$(call as_root,attach probes) examples/demo.sh $(BUILD)

# ---- Tests ----

PYTEST = ALLOCPROF_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest \
	-c tests/pytest.ini -n $(WORKERS) --dist loadgroup

# A test's FAKE(NAME) takes the place of that function, for callers in other files.
$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(filter-out %/main.o,$(OBJECTS))
	@$(CC) $(CFLAGS) $^ $(USER_LIBS) -lcmocka -o $@ \
		$$(sed -n 's/.*FAKE(\([a-z_]*\)).*/-Wl,--wrap=\1/p' tests/unit/$*.c)

unit-programs: $(UNIT_TESTS)

sanitized: | $(BUILD)/.gitignore
	@$(MAKE) -j$(JOBS) BUILD=$(BUILD)/sanitized CFLAGS='$(SANITIZE)' all unit-programs

test-unit: sanitized
	@for program in $(UNIT_TESTS:$(BUILD)/%=$(BUILD)/sanitized/%); do $$program || exit 1; done

test-e2e: all sanitized
	tests/runtimes.sh
	$(giving_back) $(PYTEST) tests/e2e

test-vm: all
	tests/runtimes.sh kernel-6.1 kernel-6.12 node
	$(giving_back) $(PYTEST) tests/vm

# test-vm, test-fuzz and test-e2e in one run, with the longest first, so that no core waits.
test-programs: all sanitized
	@$(MAKE) -j$(JOBS) fuzzers
	tests/runtimes.sh
	$(giving_back) $(PYTEST) tests/vm tests/fuzz tests/e2e

# Only this copy obeys the variables that falsify figures, which give the benchmarks their floors.
switchable: | $(BUILD)/.gitignore
	@$(MAKE) -j$(JOBS) BUILD=$(BUILD)/bench CFLAGS='$(CFLAGS) -DBENCHMARK_SWITCHES' all

ifeq ($(IS_ROOT),)
# One sudo for the whole run: a second would ask for the password again when nobody is watching.
test bench:
	@$(call as_root,attach probes) $(MAKE) $@ \
		MICROMAMBA_DIR="$$(command -v micromamba | sed 's|/[^/]*$$||')"
else
test:
	$(call install_packages,$(BUILD_PACKAGES) $(TEST_PACKAGES))
	@$(giving_back) $(MAKE) -j$(JOBS) all && $(MAKE) test-unit test-programs

bench:
	$(call install_packages,$(BUILD_PACKAGES) $(TEST_PACKAGES) $(BENCH_PACKAGES))
	@$(giving_back) $(MAKE) -j$(JOBS) all && $(MAKE) switchable && tests/runtimes.sh && \
		ALLOCPROF_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -B -m bench $(ONLY)
endif

# ---- Lint ----

C_FILES = $(shell find bpf user vmlinux tests examples -name '*.[ch]' -o -name '*.cc')
# With its default of 225,000 steps for each function, the analyzer takes a third of CI's time.
TIDY = xargs -P$(JOBS) -I{} clang-tidy --quiet --config-file=.ci/clang-tidy \
	$(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=40000) {}

format:
	@clang-format --style=file:.ci/clang-format -i $(C_FILES)

# A target of its own, as make asks pkg-config for a recipe's flags before it runs its first line.
lint-packages:
	$(call install_packages,$(BUILD_PACKAGES) $(TEST_PACKAGES) $(LINT_PACKAGES))

lint: lint-packages
	@clang-format --style=file:.ci/clang-format --dry-run -Werror $(C_FILES)
	$(PYTHON) -m flake8 --max-line-length 100 user tests examples
	shellcheck .ci/run $(shell find user tests examples -name '*.sh' -o -name '*.bash.in')
	@$(giving_back) $(MAKE) -j$(JOBS) $(SKELETONS) $(GENERATED)/pprof.pb-c.h
	@find bpf -name '*.c' | $(TIDY) -- $(BPF_FLAGS)
	@find user examples tests/unit tests/drivers -name '*.c' | $(TIDY) -- $(USER_FLAGS) -Iuser/lib

-include $(shell find $(BUILD)/user $(BUILD)/bpf $(BUILD)/tests -name '*.d' 2>/dev/null)
