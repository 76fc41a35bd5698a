# What the forms of debug data need. Of libdebuginfod only the header: it is loaded when asked for.
BUILD_PACKAGES += liblzma-dev libzstd-dev libdebuginfod-dev
LIBRARIES += liblzma libzstd
TEST_PACKAGES += debuginfod dwz xz-utils
