# What the report formats need beyond their C files.
BUILD_PACKAGES += libprotobuf-c-dev protobuf-c-compiler libncurses-dev libmicrohttpd-dev
LIBRARIES += libprotobuf-c ncursesw libmicrohttpd
TEST_PACKAGES += chromium chromium-driver python3-selenium fonts-dejavu-core tmux
BENCH_PACKAGES += time

OBJECTS += $(GENERATED)/pprof.pb-c.o

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: user/report/%.proto | $(BUILD)/.gitignore
	@mkdir -p $(@D) && echo "  PROTO $<"
	@protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(GENERATED)/%.o: $(GENERATED)/%.c
	@$(CC) $(USER_FLAGS) $(CFLAGS) -c $< -o $@

$(BUILD)/user/report/pprof.o: $(GENERATED)/pprof.pb-c.h
$(BUILD)/user/report/html/html.o: $(wildcard $(addprefix user/report/html/*.,html css js))
