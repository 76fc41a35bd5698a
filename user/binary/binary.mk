# What the forms of debug data need.
BUILD_PACKAGES += liblzma-dev libzstd-dev
LIBRARIES += liblzma libzstd
TEST_PACKAGES += debuginfod dwz xz-utils lld
