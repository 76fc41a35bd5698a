#include "target/thread_state.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#include "target/procfs.h"

long thread_system_call(pid_t tid)
{
    return ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user_regs_struct, orig_rax), 0);
}

bool thread_has_pointer(pid_t tid)
{
    long base = ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user_regs_struct, fs_base), 0), self;

    return proc_read_memory(tid, base, &self, sizeof(self));
}

/* glibc turns the stack on after its libraries are loaded, and only if a tunable asks for that. */
bool thread_may_have_shadow_stack(pid_t tid)
{
    g_autofree char *features = proc_status_text(tid, "x86_Thread_features");
    g_autofree char *tunables = proc_variable(tid, "GLIBC_TUNABLES");

    return (features && strstr(features, "shstk")) ||
           (tunables && strstr(tunables, "SHSTK") && !strstr(tunables, "-SHSTK"));
}
