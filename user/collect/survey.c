#include <fnmatch.h>

#include "collect/session.h"
#include "runtime/sampler.h"
#include "target/container.h"

#define MAX_SURVEY_ROUNDS 4

static bool is_outside_cgroup(const struct request *request, const struct image *image)
{
    return request->cgroup && !(image->cgroup && cgroup_is_within(image->cgroup, request->cgroup));
}

void image_describe(struct session *session, struct image *image)
{
    const struct request *request = session->request;
    g_autofree char *container = image->cgroup ? container_name(image->cgroup) : NULL;

    image->record->comm = profile_string(session->profile, image->comm);
    image->record->container =
        profile_string(session->profile, container ? container : "[unknown]");
    image->ignored = (request->comm && fnmatch(request->comm, image->comm, 0) != 0) ||
                     is_outside_cgroup(request, image);
}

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

void image_publish_layout(struct session *session, const struct image *image, guint count)
{
    int layouts = kernel_map(session->kernel, "layouts");
    struct piece_key key = {image->id, 0};

    for (guint first = 0; first < count; first += LAYOUT_RANGES, key.index++) {
        struct layout_page page = {0};

        for (guint i = 0; i < LAYOUT_RANGES && first + i < count; i++) {
            const struct mapping *mapping =
                &g_array_index(image->mappings, struct mapping, first + i);

            page.ranges[i].start = mapping->range.start;
            page.ranges[i].length = (uint32_t)(mapping->range.end - mapping->range.start);
            page.ranges[i].offset = (uint32_t)mapping->offset;
            page.ranges[i].module = mapping->module->id;
        }
        bpf_map_update_elem(layouts, &key, &page, BPF_ANY);
    }
    while (bpf_map_delete_elem(layouts, &key) == 0)
        key.index++;
}

static bool read_mappings(struct session *session, struct image *image)
{
    g_autoptr(GArray) files = proc_code_mappings(image->thread);

    if (!files)
        return false;
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));

    for (guint i = 0; i < files->len; i++) {
        const struct mapped_file *file = &g_array_index(files, struct mapped_file, i);
        struct mapping mapping = {
            {file->start, file->end}, file->offset, 0, module_of_mapping(session, image, file)};

        if (mapping.module && bias_of(mapping.module->binary, file, &mapping.bias)) {
            module_probes(session, mapping.module);
            g_array_append_val(mappings, mapping);
        }
    }
    /* It ended while we looked, so its files could not be opened. */
    if (mappings->len < files->len && proc_status(image->thread, "VmSize") < 0) {
        g_array_unref(mappings);
        return false;
    }
    image_set_mappings(image, mappings);
    image_publish_layout(session, image, mappings->len);
    return true;
}

static void judge_coverage(struct session *session, struct image *image)
{
    bool is_go = false, is_dynamic = false;
    const char *reason = NULL;

    for (guint i = 0; i < image->mappings->len; i++) {
        const struct module *module = g_array_index(image->mappings, struct mapping, i).module;

        image->covered |= module->counts_something && !session->request->gc_only;
        is_go |= module->is_go;
        is_dynamic |= binary_segment(module->binary, PT_INTERP) != NULL;
    }
    if (session->request->gc_only)
        reason = NULL;
    else if (session->request->sample_bytes && !image->covered)
        reason = is_dynamic && !image->preexisting ? NULL : sampler_absence(is_dynamic);
    else if (is_go)
        reason = image->covered ? "a Go program: only its C allocations are seen"
                                : "a Go program, which manages its own heap; use Go's pprof";
    else if (image->mappings->len == 0)
        reason = "not an x86-64 program";
    else if (!image->covered && !is_dynamic)
        reason = "a static program without a malloc symbol; use a build that is not stripped, or "
                 "install its debug symbols";
    else if (!image->covered && image->preexisting)
        reason =
            "a program with no allocator that --runtime allows; check 'allocprof doctor -p PID'";
    image->record->not_covered = reason;

    session->saw_allocator |= image->covered;
    if (image->named_by_user && image->covered && (image->loader_ran || !is_dynamic))
        session->command_is_loaded = true;
}

static void judge_returns(struct session *session, struct image *image)
{
    const struct request *request = session->request;
    bool forbidden = false;

    for (guint i = 0; i < image->mappings->len; i++)
        forbidden |= g_array_index(image->mappings, struct mapping, i).module->forbids_returns;
    if (!forbidden || image->without_returns || !session->host.frees || request->force_frees ||
        request->gc_only || session->host.sample_bytes ||
        !(request->runtimes & 1U << ORIGIN_NATIVE))
        return;
    if (request->all) {
        host_warn(&session->host,
                  "-a cannot spare %s the return probe on malloc, which cuts a backtrace that a "
                  "signal takes there; use -p or --no-frees",
                  image->comm);
        return;
    }
    image->without_returns = true;
    rows_forget_frees(session, image);
}

static void refresh_description(struct session *session, struct image *image)
{
    char *cgroup = proc_cgroup(image->thread);

    if (cgroup) {
        g_free(image->cgroup);
        image->cgroup = cgroup;
    }
    image_describe(session, image);
    if (session->request->comm || session->request->cgroup)
        kernel_set(session->kernel, image->pid, image->id, SETTING_IGNORED, image->ignored);
}

void image_survey(struct session *session, struct image *image)
{
    pid_t thread = proc_live_thread(image->pid, image->exiting_thread);

    if (!thread)
        return;
    image->thread = thread;
    refresh_description(session, image);
    /* --comm spares no file: a process of that name may come and go before it can be probed. */
    if (is_outside_cgroup(session->request, image) || image->borrows_memory)
        return;
    /* Until the loader's probe was in, the process could map files without our hearing of it. */
    for (int round = 0; round < MAX_SURVEY_ROUNDS; round++) {
        if (!read_mappings(session, image))
            return;
        image->unseen = false;
        judge_returns(session, image);
        FOR_EACH_RUNTIME (runtime, session, prepare)
            if (!image->ignored)
                runtime->is->prepare(runtime->state, image);
        if (session->request->only_inspect || !plant(session, image) || command_is_held(session))
            break;
    }
    if (!image->ignored)
        judge_coverage(session, image);
}
