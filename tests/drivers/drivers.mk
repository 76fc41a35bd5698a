# Programs that drive the collector in ways that no option does. Tests run them on the real kernel.
DRIVERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/drivers/*.c))

$(DRIVERS): %: %.o $(filter-out %/main.o,$(OBJECTS))
	@$(CC) $(CFLAGS) $^ $(USER_LIBS) -o $@

test-e2e test-programs: $(DRIVERS)
