/* Which probes are attached to which files, for which process or for all of them. */
#pragma once

#include "probe/switching.h"
#include "target/processes.h"

/* With `in_bursts`, only the loader's probe is attached until attachments_switch() says more. */
struct attachments *attachments_new(struct kernel *kernel, struct processes *processes,
                                    struct quality *quality, bool system_wide, bool in_bursts);
void attachments_free(struct attachments *all);
void attachments_start(struct attachments *all);
/* Refused probes are a diagnostic. Only before the start, and if no others count, is it a failure.
 */
const GError *attachments_failure(const struct attachments *all);

/* Attaches the planned probes that the image lacks. Returns whether a file got its first. */
bool attachments_update(struct attachments *all, struct image *image, bool is_held);
/* From now on the probes of these struct bpf_code are not attached, and all others are. */
void attachments_leave_out(struct attachments *all, GPtrArray *codes);

/*
 * A window gives one image the probes of `codes`, which are left out otherwise. Load it first, and
 * close it even if it failed to open.
 */
struct window_size attachments_size_window(const struct attachments *all, const struct image *image,
                                           GPtrArray *codes);
bool attachments_load_window(struct attachments *all, const struct image *image, GPtrArray *codes,
                             GError **error);
bool attachments_open_window(struct attachments *all, const struct image *image, GPtrArray *codes,
                             GError **error);
void attachments_close_windows(struct attachments *all);

/* Detaches one group of sites, and may attach it again. Returns how many links close slowly. */
guint attachments_switch(struct attachments *all, enum site_group group, bool attach,
                         const struct hot_sites *sites);

/* A link follows one thread. After these, the image's next update moves the probes to another. */
void attachments_thread_exited(struct attachments *all, struct image *image, pid_t tid);
void attachments_after_exec(struct attachments *all, pid_t pid);

void attachments_drop_process(struct attachments *all, pid_t pid);
/* Likewise for the process whose end is that of the run. */
void attachments_drop_command(struct attachments *all, pid_t pid);
void attachments_drop_file(struct attachments *all, uint64_t inode);
/* Detaches from the files that the image had and `mappings`, its next, lack. */
void attachments_drop_unmapped(struct attachments *all, const struct image *image,
                               const GArray *mappings, bool is_held);
void attachments_drop_all(struct attachments *all);
/* Detaches from files that were written to. The descriptor is readable if any were. */
void attachments_drop_changed_files(struct attachments *all);
int attachments_watch_fd(const struct attachments *all);
