# The library that --sample preloads.

SAMPLER := $(BUILD)/liballocprof-sample.so

all: $(SAMPLER)

# It goes into other people's programs, on glibc or musl, so it takes neither our CFLAGS nor any
# versioned symbol. libdl has dlsym before glibc 2.34. Its tail calls are part of its design.
$(SAMPLER): $(wildcard user/lib/sampler/*) | $(BUILD)/.gitignore
	@echo "  CC    $@"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -g -fPIC -fno-plt -fno-builtin \
		-fvisibility=hidden -ftls-model=initial-exec -fno-stack-protector -fcf-protection=none \
		-U_FORTIFY_SOURCE -mgeneral-regs-only -shared -nostdlib -Wl,-z,now,-z,nodelete \
		$(filter %.c,$^) -Wl,--no-as-needed -l:libdl.so.2 -lgcc -o $@

.PHONY: install-sampler
install: install-sampler

install-sampler: all
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/allocprof $(SAMPLER)
