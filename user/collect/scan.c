#include "collect/scan.h"

#include "collect/files.h"
#include "collect/hazards.h"
#include "probe/unwinder.h"

#define MAX_ROUNDS 4

static bool bias_of(const struct binary *binary, const struct mapped_file *file, uint64_t *bias)
{
    for (guint i = 0; binary && i < binary->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(binary->segments, GElf_Phdr, i);

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            segment->p_offset < file->offset + (file->end - file->start) &&
            file->offset < segment->p_offset + segment->p_filesz) {
            *bias = file->start - file->offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static bool read_mappings(const struct parts *parts, struct image *image)
{
    g_autoptr(GArray) files = proc_code_mappings(image->thread);

    if (!files)
        return false;
    GArray *mappings = ARRAY_OF(struct mapping);

    FOR_EACH (const struct mapped_file, file, files) {
        struct mapping mapping = {
            {file->start, file->end}, file->offset, 0, files_of_mapping(parts, image, file)};

        if (mapping.module && bias_of(mapping.module->binary, file, &mapping.bias)) {
            sources_plan(parts->sources, mapping.module);
            g_array_append_val(mappings, mapping);
        }
    }
    /* It ended while we looked, so its files could not be opened. */
    if (mappings->len < files->len && proc_status(image->thread, "VmSize") < 0) {
        g_array_unref(mappings);
        return false;
    }
    image_set_mappings(image, mappings);
    unwinder_set_layout(parts->kernel, image, mappings->len);
    return true;
}

void scan_image(const struct parts *parts, struct image *image)
{
    const struct request *request = parts->request;
    pid_t thread = proc_live_thread(image->pid, image->exiting_thread);
    bool is_held = tracer_is_holding(parts->tracer);

    if (!thread)
        return;
    image->thread = thread;

    bool is_in_cgroup = processes_set_cgroup(parts->processes, image, proc_cgroup(thread));

    if (request->comm || request->cgroup)
        kernel_set(parts->kernel, image->pid, image->id, SETTING_IGNORED, image->is_ignored);
    /* Under --comm every process's files are probed: one that matches may be too brief to scan. */
    if (!is_in_cgroup || image->start == START_VFORK)
        return;
    /* Until the loader's probe was attached, the process could map files unnoticed: look again. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (!read_mappings(parts, image))
            return;
        hazards_assess(parts, image);
        if (!request->all && image->state == IMAGE_NEW)
            hazards_watch_for_debugger(parts, image);
        processes_advance(image, IMAGE_RUNNING);

        enum coverage found =
            sources_prepare(parts->sources, image) ? COVERAGE_SOME : COVERAGE_NONE;

        image->coverage = MAX(image->coverage, found);
        if (request->only_inspect || !attachments_update(parts->attachments, image, is_held) ||
            is_held)
            break;
    }
    if (!image->is_ignored && request->mode->why_not_covered)
        image->record->not_covered = request->mode->why_not_covered(image);
}
