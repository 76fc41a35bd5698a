#include "collect/scan.h"

#include <errno.h>
#include <unistd.h>

#include "collect/files.h"
#include "collect/hazards.h"
#include "collect/injection.h"
#include "collect/resident.h"
#include "plan/coverage.h"
#include "probe/code_list.h"
#include "target/procfs.h"

#define MAX_ROUNDS 4
#define MANY_MAPPINGS 64

static bool bias_of(const struct binary *binary, const struct code_mapping *file, uint64_t *bias)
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

static bool is_known(const struct image *image, const struct code_mapping *code)
{
    const struct mapping *old = last_starting_by(image->mappings, code->start);

    return old && old->range.start == code->start && old->range.end == code->end &&
           old->module->id == code->module;
}

static void keep_mappings_from(const struct image *image, uint64_t address, GArray *mappings)
{
    FOR_EACH (const struct mapping, old, image->mappings)
        if (old->range.start >= address)
            g_array_append_val(mappings, *old);
}

/*
 * Returns how many files it could not open, or -1 if the list is empty. A new library is usually
 * the lowest, so with many it stops once it has met as much new code as the process has gained.
 */
static int read_list(const struct parts *parts, struct image *image, int list, GArray *mappings)
{
    bool may_stop = image->code_pages && image->mappings->len >= MANY_MAPPINGS;
    uint32_t pages = image->code_pages;
    struct code_mapping code = {0};
    int missed = 0;

    image->is_partly_scanned = image->has_foreign_code = false;
    while (!image->is_partly_scanned && code_list_next(list, &code)) {
        struct mapping mapping = {
            {code.start, code.end}, code.offset, 0, files_of_mapping(parts, image, &code)};

        missed += !mapping.module;
        image->has_foreign_code |= mapping.module && !mapping.module->binary;
        if (mapping.module && bias_of(mapping.module->binary, &code, &mapping.bias)) {
            sources_plan(parts->sources, mapping.module);
            g_array_append_val(mappings, mapping);
            pages += is_known(image, &code) ? 0 : (code.end - code.start) / getpagesize();
        }
        image->is_partly_scanned = may_stop && pages == code.code_pages;
    }
    if (image->is_partly_scanned)
        keep_mappings_from(image, code.end, mappings);
    image->code_pages = code.code_pages;
    return code.end ? missed : -1;
}

static void note_traits(const struct image *image)
{
    struct profile_process *record = image->record;

    FOR_EACH (const struct mapping, mapping, image->mappings) {
        record->heap = record->heap ? record->heap : mapping->module->heap;
        record->traits |= mapping->module->traits;
    }
    if (image->mappings->len == 0 && image->has_foreign_code)
        record->traits |= TRAIT_FOREIGN;
}

static bool read_mappings(const struct parts *parts, struct image *image)
{
    int list = code_list_open(parts->kernel, image->thread);

    if (list < 0) {
        g_autofree char *why = explain_errno(errno);

        diagnose(&parts->profile->quality, DIAG_PROBES_REFUSED, 0,
                 "cannot list the code of some processes, so their events are missing: %s", why);
        return false;
    }
    g_autoptr(GArray) mappings = ARRAY_OF(struct mapping);
    int missed = read_list(parts, image, list, mappings);

    close(list);
    /* The list of a process that ends stops short. */
    if (missed < 0 || ((missed || mappings->len < image->mappings->len) &&
                       proc_status(image->thread, "VmSize") < 0))
        return false;
    attachments_drop_unmapped(parts->attachments, image, mappings,
                              tracer_is_holding(parts->tracer));
    image_set_mappings(image, g_steal_pointer(&mappings));
    note_traits(image);
    return true;
}

static void probe_image(const struct parts *parts, struct image *image)
{
    const struct request *request = parts->request;
    bool is_held = tracer_is_holding(parts->tracer);

    /* Until the loader's probe was attached, the process could map files unnoticed: look again. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (!read_mappings(parts, image))
            return;
        hazards_assess(parts, image);
        image->record->traits |= image->has_shadow_stack ? TRAIT_REFUSES_SAMPLER : 0;
        if (!request->all && image->state == IMAGE_NEW)
            hazards_watch_for_debugger(parts, image);
        processes_advance(image, IMAGE_RUNNING);
        perf_map_prepare(parts->perf_maps, image);

        bool is_covered =
            sources_prepare(parts->sources, image) || injection_covers(parts->injection, image);

        image->coverage = MAX(image->coverage, is_covered ? COVERAGE_SOME : COVERAGE_NONE);
        if (request->only_inspect || !attachments_update(parts->attachments, image, is_held) ||
            is_held)
            break;
    }
    injection_update(parts->injection, image);
    if (!image->is_ignored && parts->plan->terms->why_not_covered)
        image->record->not_covered = parts->plan->terms->why_not_covered(image);
}

void scan_image(const struct parts *parts, struct image *image)
{
    const struct request *request = parts->request;
    pid_t thread = proc_live_thread(image->pid, image->exiting_thread);

    if (!thread)
        return;
    image->thread = thread;

    bool is_in_cgroup = processes_set_cgroup(parts->processes, image, proc_cgroups(thread));

    if (request->comm || request->cgroup)
        kernel_set(parts->kernel, image->pid, image->id, SETTING_IGNORED, image->is_ignored);
    resident_meet(parts->resident, image);
    /* Its exit must be held, as the probes are attached through it. */
    tracer_take(parts->tracer, thread);
    /* Under --comm every process's files are probed: one that matches may be too brief to scan. */
    if (is_in_cgroup && image->start != START_VFORK)
        probe_image(parts, image);
    if (image->loads)
        kernel_set(parts->kernel, image->pid, image->id, SETTING_LOADS_SCANNED, image->loads);
}

void scan_again_if_partial(const struct parts *parts, struct image *image)
{
    if (image->is_partly_scanned)
        processes_queue_whole_scan(parts->processes, image);
}
