# The sampler, as a library for LD_PRELOAD and as an image that allocprof maps into a process.

SAMPLER := $(BUILD)/liballocprof-sample.so
INJECTED_SAMPLER := $(BUILD)/liballocprof-inject.so
SAMPLER_FOLDERS := user/lib/sampler user/arch/$(ARCH)/lib/sampler
SAMPLER_HEADERS := user/lib/sampler/injected/interface.h bpf/heap/moved_frame.h

all: $(SAMPLER) $(INJECTED_SAMPLER)

# They go into other people's programs, on glibc or musl, so they take neither the user's flags nor any
# versioned symbol. Their tail calls are part of their design.
BUILD_SAMPLER = $(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -Iuser $(SHARED_HEADERS) -O2 -g -fPIC -fno-plt -fno-builtin \
	-fvisibility=hidden -fno-stack-protector $(SAMPLER_ARCH_FLAGS) -U_FORTIFY_SOURCE \
	-mgeneral-regs-only -shared -nostdlib -Wl,-z,now,-z,nodelete $(filter %.c,$^) -lgcc -o $@

sampler_files = $(SAMPLER_HEADERS) $(wildcard $(SAMPLER_FOLDERS:=/*.[ch]) $(SAMPLER_FOLDERS:=/$(1)/*))

# libdl has dlsym before glibc 2.34.
$(SAMPLER): $(call sampler_files,preloaded) | $(BUILD)/.gitignore
	@echo "  CC    $@"
	@$(BUILD_SAMPLER) -ftls-model=initial-exec -Wl,--no-as-needed -l:libdl.so.2

INJECTED_FILES := $(call sampler_files,injected)

# No loader sees the image, so nothing in it may need one.
$(INJECTED_SAMPLER): $(INJECTED_FILES) | $(BUILD)/.gitignore
	@echo "  CC    $@"
	@$(BUILD_SAMPLER) -DINJECTED -Wl,-z,defs,-z,norelro,-Bsymbolic
	@! LC_ALL=C readelf -rlW $@ | grep -E '^Relocation section|^ *TLS'

.PHONY: install-sampler
install: install-sampler
INSTALLED += $(addprefix $(PREFIX)/lib/allocprof/,$(notdir $(SAMPLER) $(INJECTED_SAMPLER)))
INSTALLED_FOLDERS += $(PREFIX)/lib/allocprof

install-sampler: all
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/allocprof $(SAMPLER) $(INJECTED_SAMPLER)
