/* What this machine allows. Each check names the fix when it fails. */
#pragma once

#include "error.h"

bool check_privilege(GError **error);
bool check_btf(GError **error);
bool check_uprobes(GError **error);
/* That /proc shows our own PID namespace. */
bool check_proc(GError **error);

/* The perf event type of uprobes, or -1. */
int uprobe_event_type(void);
/* Whether multi-links exist and their PID filter covers every thread of a process. */
bool has_sound_multi_links(void);
