/* Probes that one process gets for a short while, beside its lasting ones. */
#include "probe/attached.h"
#include "probe/meters.h"

/* What a window attaches to one file. */
struct window_part {
    const struct module *module;
    struct attached_file *file;
    GArray *probes;
};

static void release_part(void *part)
{
    g_array_unref(((struct window_part *)part)->probes);
}

static GArray *plan_window(const struct attachment *attachment, const struct image *image,
                           GPtrArray *codes)
{
    GArray *parts = ARRAY_OF(struct window_part);
    g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

    g_array_set_clear_func(parts, release_part);
    for (guint i = 0; attachment && i < image->mappings->len; i++) {
        const struct module *module = image_mapping(image, i)->module;
        struct attached_file *file =
            g_hash_table_lookup(attachment->files, GSIZE_TO_POINTER(module->key.inode));

        if (!file || !g_hash_table_add(met, file))
            continue;
        struct window_part part = {module, file, ARRAY_OF(struct probe)};

        FOR_EACH (const struct probe, probe, module->probes)
            if (g_ptr_array_find(codes, probe->program.code, NULL) &&
                is_possible(probe, attachment, file))
                g_array_append_vals(part.probes, probe, 1);
        g_array_append_val(parts, part);
    }
    return parts;
}

struct window_size attachments_size_window(const struct attachments *all, const struct image *image,
                                           GPtrArray *codes)
{
    const struct attachment *attachment = attachment_of(all, image->pid);
    g_autoptr(GArray) parts = plan_window(attachment, image, codes);
    struct window_size size = {0};

    FOR_EACH (const struct window_part, part, parts)
        size.probes += part->probes->len;
    size.closes_slowly = attachment && !uses_multi_links(all->state.kernel, attachment->scope);
    return size;
}

/* The verifier takes a while, for which the target would pay for the probes that are in. */
static bool load_programs(struct kernel *kernel, const GArray *parts, bool multi, GError **error)
{
    FOR_EACH (const struct window_part, part, parts)
        FOR_EACH (const struct probe, probe, part->probes)
            if (kernel_program(kernel, probe->program, multi, error) < 0)
                return false;
    return true;
}

bool attachments_load_window(struct attachments *all, const struct image *image, GPtrArray *codes,
                             GError **error)
{
    const struct attachment *attachment = attachment_of(all, image->pid);
    g_autoptr(GArray) parts = plan_window(attachment, image, codes);

    return !attachment ||
           load_programs(all->state.kernel, parts,
                         uses_multi_links(all->state.kernel, attachment->scope), error);
}

bool attachments_open_window(struct attachments *all, const struct image *image, GPtrArray *codes,
                             GError **error)
{
    attachments_drop_changed_files(all);

    const struct attachment *attachment = attachment_of(all, image->pid);
    g_autoptr(GArray) parts = plan_window(attachment, image, codes);

    meters_note_pause(all->state.kernel);
    FOR_EACH (const struct window_part, part, parts) {
        part->file->window = links_new();
        links_sort_probes(part->probes);
        if (!uses_multi_links(all->state.kernel, attachment->scope))
            part->file->slow_window = g_array_ref(part->probes);
        if (!links_attach(all->state.kernel, part->probes, part->module->binary->fd,
                          attachment->scope, part->file->window, error))
            return false;
    }
    return true;
}

static void close_with_traffic(const struct attached_file *file, int traffic)
{
    for (guint i = 0; file->slow_window && i < file->window->len; i++)
        if (g_array_index(file->slow_window, struct probe, i).traffic == traffic)
            link_close_in_turn(g_array_index(file->window, int, i), traffic);
}

/* Slow links take seconds to close, but the target is relieved once the busiest have gone. */
void attachments_close_windows(struct attachments *all)
{
    FOR_EACH_VALUE (const struct attachment, attachment, all->by_pid) {
        for (int traffic = MOST_TRAFFIC; traffic >= 0; traffic--)
            FOR_EACH_VALUE (const struct attached_file, file, attachment->files)
                close_with_traffic(file, traffic);
        FOR_EACH_VALUE (struct attached_file, file, attachment->files) {
            if (file->slow_window)
                g_array_set_size(file->window, 0);
            g_clear_pointer(&file->slow_window, g_array_unref);
            g_clear_pointer(&file->window, links_close);
        }
    }
}
