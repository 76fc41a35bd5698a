#include "runtime/python/names.h"

#include <string.h>

#include "runtime/python/lines.h"

struct code {
    const struct function *function;
    GByteArray *lines;
};

struct names {
    struct profile *profile;
    GHashTable *codes; /* id -> struct code */
    GHashTable *types; /* id -> struct type_name */
    GHashTable *sent;  /* an image's id -> the set of ids that it has sent; it uses no others */
};

struct part {
    const uint8_t *bytes;
    size_t length;
    unsigned width;
};

static void free_code(void *code)
{
    g_byte_array_unref(((struct code *)code)->lines);
    g_free(code);
}

struct names *names_new(struct profile *profile)
{
    return NEW(struct names, profile, g_hash_table_new_full(NULL, NULL, NULL, free_code),
               g_hash_table_new_full(NULL, NULL, NULL, g_free),
               g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref));
}

void names_free(struct names *names)
{
    g_hash_table_unref(names->codes);
    g_hash_table_unref(names->types);
    g_hash_table_unref(names->sent);
    g_free(names);
}

/* A str is an array of code points of one width. A C string has width 0 and is UTF-8. */
static char *text_of(struct part part)
{
    if (part.width != 1 && part.width != 2 && part.width != 4)
        return g_strndup((const char *)part.bytes, part.length);
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i + part.width <= part.length; i += part.width) {
        gunichar character = 0;

        memcpy(&character, part.bytes + i, part.width);
        g_string_append_unichar(text,
                                character && g_unichar_validate(character) ? character : 0xfffd);
    }
    return g_string_free(text, FALSE);
}

static void learn_code(struct names *names, const struct python_event *event, struct part parts[])
{
    g_autofree char *module = text_of(parts[0]);
    g_autofree char *name = text_of(parts[1]);
    g_autofree char *file = text_of(parts[2]);
    struct code *code = g_new(struct code, 1);

    /* Code that exec() ran in a bare dict has no module name. */
    code->function = profile_function(names->profile, (struct function){
                                                          .module = *module ? module : file,
                                                          .name = name,
                                                          .file = file,
                                                          .line = (int)event->number,
                                                          .qualified = true,
                                                          .interpreted = true,
                                                      });
    code->lines = g_byte_array_append(g_byte_array_new(), parts[3].bytes, parts[3].length);
    g_hash_table_insert(names->codes, GSIZE_TO_POINTER(event->event.value), code);
}

static void learn_type(struct names *names, const struct python_event *event, struct part parts[])
{
    g_autofree char *module = text_of(parts[0]);
    g_autofree char *qualname = text_of(parts[1]);
    bool has_module = *module && *qualname && !g_str_equal(module, "builtins");
    g_autofree char *name = has_module ? g_strjoin(".", module, qualname, NULL) : text_of(parts[2]);
    struct type_name type = {profile_name(names->profile, name), event->number};

    g_hash_table_insert(names->types, GSIZE_TO_POINTER(event->event.value),
                        g_memdup2(&type, sizeof(type)));
}

static void note_sender(struct names *names, const struct event *event)
{
    GHashTable *ids = g_hash_table_lookup(names->sent, GUINT_TO_POINTER(event->image));

    if (!ids)
        g_hash_table_insert(names->sent, GUINT_TO_POINTER(event->image),
                            ids = g_hash_table_new(NULL, NULL));
    g_hash_table_add(ids, GSIZE_TO_POINTER(event->value));
}

void names_learn(struct names *names, const struct python_event *event, size_t size)
{
    struct code *code = g_hash_table_lookup(names->codes, GSIZE_TO_POINTER(event->event.value));
    struct part parts[NOTICE_PARTS];
    size_t offset = sizeof(*event);

    for (int i = 0; i < NOTICE_PARTS; i++) {
        parts[i] = (struct part){(const uint8_t *)event + offset, event->parts[i].length,
                                 event->parts[i].width};
        offset += (parts[i].length + 7) / 8 * 8;
        if (offset > size)
            return;
    }
    note_sender(names, &event->event);
    if (event->notice == NOTICE_TYPE)
        learn_type(names, event, parts);
    else if (event->notice == NOTICE_CODE && !code)
        learn_code(names, event, parts);
    else if (event->notice == NOTICE_LINES && code && code->lines->len == event->number)
        g_byte_array_append(code->lines, parts[0].bytes, parts[0].length);
}

void names_release_image(struct names *names, uint32_t image)
{
    g_hash_table_remove(names->sent, GUINT_TO_POINTER(image));
}

static gboolean is_not_in(void *id, void *value G_GNUC_UNUSED, void *ids)
{
    return !g_hash_table_contains(ids, id);
}

void names_drop_unused(struct names *names, InUse *in_use)
{
    g_autoptr(GHashTable) all = g_hash_table_new(NULL, NULL);

    FOR_EACH_VALUE (GHashTable, ids, names->sent)
        FOR_EACH_VALUE (void, id, ids)
            g_hash_table_add(all, id);
    g_hash_table_foreach_remove(names->codes, is_not_in, all);
    g_hash_table_foreach_remove(names->types, is_not_in, all);
    FOR_EACH_VALUE (const struct code, code, names->codes)
        use_function(in_use, code->function);
    FOR_EACH_VALUE (const struct type_name, type, names->types)
        use_name(in_use, type->name);
}

static const struct frame *task_mark(struct names *names)
{
    return profile_placeholder(names->profile, "[task]");
}

const struct frame *names_frame(struct names *names, uint64_t raw)
{
    uint64_t id = FRAME_VALUE(raw) >> POSITION_BITS;
    const struct code *code = g_hash_table_lookup(names->codes, GSIZE_TO_POINTER(id));

    if (id == ID_TASK)
        return task_mark(names);
    if (!code)
        return profile_placeholder(names->profile,
                                   id == ID_INTERPRETER ? "[interpreter]" : "[unknown]");
    const struct function *function = code->function;

    if ((raw & NO_POSITION) == NO_POSITION)
        return profile_frame(names->profile, function, NULL, 0);
    int line =
        line_of_instruction(code->lines->data, code->lines->len, function->line, raw & NO_POSITION);

    return profile_frame(names->profile, function, function->file, line ? line : function->line);
}

const struct type_name *names_type(const struct names *names, uint64_t id)
{
    return g_hash_table_lookup(names->types, GSIZE_TO_POINTER(id));
}

/* The interpreter may be linked into the program, so hide only up to the outermost Py* frame. */
void names_hide_interpreter(struct names *names, const char *module, GPtrArray *frames)
{
    guint own = 0;

    FOR_EACH_POINTER (const struct frame, frame, frames)
        if (frame->function->interpreted)
            return;
    for (guint i = 0; i < frames->len; i++) {
        const struct function *function = ((const struct frame *)frames->pdata[i])->function;

        if (g_strcmp0(function->module, module) != 0)
            break;
        if (g_str_has_prefix(function->name, "Py") || g_str_has_prefix(function->name, "_Py"))
            own = i + 1;
    }
    if (!own)
        return;
    g_ptr_array_remove_range(frames, 0, own - 1);
    frames->pdata[0] = (void *)names_frame(names, PYTHON_FRAME(ID_INTERPRETER, 0));
}

void names_charge_task(struct names *names, GPtrArray *frames)
{
    const struct frame *last = frames->len ? frames->pdata[frames->len - 1] : NULL;

    if (!last || last->function->module || last != task_mark(names))
        return;
    g_ptr_array_remove_index(frames, frames->len - 1);
    for (guint i = 0; i < frames->len; i++) {
        const struct frame *frame = frames->pdata[i];
        struct function function = *frame->function;

        if (!function.interpreted)
            continue;
        if (!g_str_has_prefix(function.module, "asyncio."))
            break;
        /* Mark a copy as a wrapper, so that the function is still charged its other allocations. */
        function.symbol = "creating a task";
        function.wrapper = true;
        frames->pdata[i] = (void *)profile_frame(
            names->profile, profile_function(names->profile, function), frame->file, frame->line);
    }
}
