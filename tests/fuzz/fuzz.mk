# libFuzzer programs. Only the code that they aim at is instrumented; the rest is linked as it is.
TEST_PACKAGES += libclang-rt-dev

FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZED := $(filter user/binary/% user/arch/$(ARCH)/binary/% user/profile/% user/report/% \
	user/cli/options.c user/cli/values.c user/cli/settle.c user/plan/% user/allocator/% \
	user/graph/% user/target/memory/% user/runtime/python/snapshot/% user/runtime/collected.c \
	user/source/sampler/hook% user/arch/$(ARCH)/source/sampler/% \
	user/snapshot/% user/error.c,$(filter-out user/report/live/%,$(SOURCES)))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/fuzz_*.c))

# The ordinary object stands for the headers and embedded files.
$(BUILD)/fuzz/%.o: %.c $(BUILD)/%.o
	@mkdir -p $(@D) && echo "  FUZZ  $<"
	@$(CLANG) $(USER_FLAGS) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -c $< -o $@

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzz/tests/fuzz/fuzz_%.o $(FUZZED:%.c=$(BUILD)/fuzz/%.o) \
		$(filter-out %/main.o $(FUZZED:%.c=$(BUILD)/%.o),$(OBJECTS))
	@$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ $(USER_LIBS) $(FUZZ_LINK) -o $@

$(BUILD)/fuzz/fuzz_heap: FUZZ_LINK := -Wl,--wrap=pread

.PHONY: fuzzers test-fuzz
fuzzers: $(FUZZERS)

test-fuzz:
	@$(MAKE) -j$(JOBS) fuzzers
	$(PYTEST) tests/fuzz
