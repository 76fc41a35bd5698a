/* Names the frames of HotSpot's interpreter, which a perf map calls all alike. It has no probes. */
#include "binary/elf/symbols.h"
#include "java/abi.h"
#include "runtime/java/hotspot.h"
#include "runtime/jit_names.h"
#include "runtime/language.h"

#define MAX_TRIES 40 /* polls, for a JVM that is starting */
#define MAX_METHODS (1 << 18)

struct java_process {
    struct mapping library;
    struct hotspot layout;
    int tries_left;
    GHashTable *frames; /* the address of a method -> struct frame */
};

static void *create(const struct context *context)
{
    return (void *)context;
}

static void plan(void *state G_GNUC_UNUSED, struct module *module, GArray *probes G_GNUC_UNUSED)
{
    if (binary_symbol(module->binary, "gHotSpotVMStructs"))
        module->source_data[ORIGIN_JAVA] = g_new0(bool, 1);
}

static void find_interpreter(void *state, struct image *image, bool last G_GNUC_UNUSED)
{
    struct java_process *process = image->source_data[ORIGIN_JAVA];
    const struct context *context = state;

    if (!process || !process->tries_left || image_has_ended(image))
        return;
    process->tries_left--;
    if (!hotspot_read_layout(image, &process->library, &process->layout))
        return;
    struct range code = hotspot_interpreter(image, &process->layout);

    if (code.start == code.end)
        return;
    process->tries_left = 0;
    kernel_set(context->kernel, image->pid, image->id, SETTING(java.interpreter_bytes),
               code.end - code.start);
    kernel_set(context->kernel, image->pid, image->id, SETTING(java.interpreter), code.start);
}

static bool prepare(void *state, struct image *image)
{
    FOR_EACH (const struct mapping, mapping, image->mappings)
        if (mapping->module->source_data[ORIGIN_JAVA] && !image->source_data[ORIGIN_JAVA])
            image->source_data[ORIGIN_JAVA] =
                NEW(struct java_process, .library = *mapping, .tries_left = MAX_TRIES,
                    .frames = g_hash_table_new(NULL, NULL));
    find_interpreter(state, image, false);
    return false;
}

static const struct frame *frame_of(struct profile *profile, const struct image *image,
                                    uint64_t method)
{
    struct java_process *process = image->source_data[ORIGIN_JAVA];
    const struct frame *frame =
        process ? g_hash_table_lookup(process->frames, GSIZE_TO_POINTER(method)) : NULL;
    g_autofree char *class = NULL, *name = NULL;

    if (frame)
        return frame;
    if (!process || !hotspot_name_method(image, &process->layout, method, &class, &name))
        return java_frame(profile, NULL, NULL);
    if (g_hash_table_size(process->frames) == MAX_METHODS)
        g_hash_table_remove_all(process->frames);
    frame = java_frame(profile, class, name);
    g_hash_table_insert(process->frames, GSIZE_TO_POINTER(method), (void *)frame);
    return frame;
}

static enum event_effect on_event(void *state, struct image *image, const struct event *event,
                                  size_t size G_GNUC_UNUSED)
{
    if (image)
        frame_of(((const struct context *)state)->profile, image, event->value);
    return EFFECT_NONE;
}

static bool name_frame(void *state, struct image *image, uint64_t raw, GPtrArray *frames)
{
    if (FRAME_KIND(raw) != FRAME_ANONYMOUS || !(raw & JAVA_METHOD))
        return false;
    g_ptr_array_add(frames, (void *)frame_of(((const struct context *)state)->profile, image,
                                             FRAME_VALUE(raw) & ~JAVA_METHOD));
    return true;
}

static void list_in_use(void *state G_GNUC_UNUSED, const struct image *image, InUse *in_use)
{
    const struct java_process *process = image->source_data[ORIGIN_JAVA];

    if (process)
        FOR_EACH_VALUE (const struct frame, frame, process->frames)
            use_frame(in_use, frame);
}

static void release(void *state G_GNUC_UNUSED, struct image *image)
{
    g_autofree struct java_process *process = g_steal_pointer(&image->source_data[ORIGIN_JAVA]);

    if (process)
        g_hash_table_unref(process->frames);
}

const struct language java_language = {
    .name = "java",
    .source = {.origin = ORIGIN_JAVA,
               .create = create,
               .plan = plan,
               .prepare = prepare,
               .on_event = on_event,
               .poll = find_interpreter,
               .release_image = release},
    .can_supply = SUPPLY_FRAMES | SUPPLY_PICKS,
    .name_frame = name_frame,
    .list_in_use = list_in_use,
};
