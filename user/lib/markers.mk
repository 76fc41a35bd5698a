# The region markers. $(BUILD) gets them in include/, lib/, python/ and swift/.

MARKERS := user/lib/markers
MARKER_PACKAGE := $(BUILD)/python/allocprof
MARKER_FILES := __init__.py py.typed liballocprof.so
USER_FLAGS += -I$(MARKERS)
TEST_PACKAGES += python3-pip python3-setuptools python3-wheel

# Where $(PYTHON) looks for packages under PREFIX.
PYTHONDIR ?= $(or $(shell $(PYTHON) -c 'import site, sys; prefix = sys.argv[1].rstrip("/"); \
	print(*[p for p in site.getsitepackages([prefix]) if p.startswith(prefix + "/lib")][:1])' \
	'$(PREFIX)' 2>/dev/null),$(PREFIX)/lib/python3/site-packages)

all: $(BUILD)/include/allocprof.h $(BUILD)/lib/liballocprof.so $(BUILD)/swift/Allocprof.swift \
	$(addprefix $(MARKER_PACKAGE)/,$(MARKER_FILES))

# It goes into other people's programs, so it takes neither the user's flags nor any library.
# pip builds it alone, where what the program needs may be missing.
$(BUILD)/lib/liballocprof.so: $(MARKERS)/library.c $(MARKERS)/allocprof.h
	@mkdir -p $(@D) && echo "  CC    $<"
	@$(CC) $(WARNINGS) -O2 -fPIC -fno-semantic-interposition -fno-stack-protector -shared \
		-nostdlib -Wl,-soname,$(@F) $< -o $@

$(BUILD)/include/allocprof.h: $(MARKERS)/allocprof.h | $(BUILD)/.gitignore
	@install -D -m 644 $< $@

$(BUILD)/swift/Allocprof.swift: $(MARKERS)/Allocprof.swift | $(BUILD)/.gitignore
	@install -D -m 644 $< $@

$(MARKER_PACKAGE)/liballocprof.so: $(BUILD)/lib/liballocprof.so
	@install -D -m 644 $< $@

$(MARKER_PACKAGE)/%: $(MARKERS)/python/allocprof/% | $(BUILD)/.gitignore
	@install -D -m 644 $< $@

.PHONY: install-markers
install: install-markers
INSTALLED += $(addprefix $(PREFIX)/,include/allocprof.h lib/liballocprof.so \
	share/allocprof/Allocprof.swift) \
	$(addprefix $(PYTHONDIR)/allocprof/,$(MARKER_FILES) __pycache__/__init__.*.pyc)
INSTALLED_FOLDERS += $(PREFIX)/share/allocprof $(addprefix $(PYTHONDIR)/,allocprof/__pycache__ allocprof)

install-markers: all
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include $(BUILD)/include/allocprof.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib $(BUILD)/lib/liballocprof.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/allocprof $(BUILD)/swift/Allocprof.swift
	install -D -m 644 -t $(DESTDIR)$(PYTHONDIR)/allocprof \
		$(addprefix $(MARKER_PACKAGE)/,$(MARKER_FILES))

.PHONY: lint-markers
lint: lint-markers

lint-markers: lint-packages
	$(PYTHON) -m mypy --strict --cache-dir /dev/null $(MARKERS)/python/allocprof
