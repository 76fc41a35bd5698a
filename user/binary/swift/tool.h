/* Swift names from the toolchain's swift-demangle, for the symbols that we cannot read. */
#pragma once

/*
 * Returns a g_malloc'd name in the tool's simplified form, or NULL if our PATH has no such tool,
 * or it cannot read the symbol or is too slow. The first Swift symbol starts one process, which
 * later calls share. Thread-safe.
 */
char *swift_demangle_with_tool(const char *symbol);

/* Ends that process; a later call looks on PATH afresh. It also ends by itself when we exit. */
void swift_demangle_tool_stop(void);
