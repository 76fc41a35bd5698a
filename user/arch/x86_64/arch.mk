# The instruction decoder.
BUILD_PACKAGES += libzydis-dev
HEADERS += Zydis/Zydis.h
ARCH_LIBS := -lZydis

# For the libraries that go into targets: no branch marks, and variables that need no static TLS.
SAMPLER_ARCH_FLAGS := -fcf-protection=none
