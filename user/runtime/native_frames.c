#include "runtime/native_frames.h"

#include <inttypes.h>

#include "binary/debug/lines.h"
#include "binary/demangle/demangle.h"
#include "binary/demangle/swift/demangle.h"
#include "binary/elf/symbols.h"
#include "runtime/wrappers.h"

/* A thunk has the name of the function that it leads to, but no place in the source. */
static bool is_swift_helper(const char *symbol, const struct source_frame *source)
{
    const char *linked = source->linkage_name;

    return swift_is_helper(symbol ? symbol : linked) ||
           (linked && linked[0] == '$' && !source->definition_file);
}

/* Code in one ELF file. */
struct place {
    struct function file;  /* only its module, path and build ID */
    struct binary *binary; /* or NULL */
    uint64_t address;
    bool wants_source;
};

static const struct frame *make_frame(struct profile *profile, const struct place *place,
                                      struct function function, const struct source_frame *source)
{
    bool may_learn_more = place->wants_source && place->file.build_id && !source->file &&
                          !source->name && place->address <= G_MAXINT64;

    function.module = place->file.module;
    function.path = place->file.path;
    function.build_id = place->file.build_id;
    function.file = source->definition_file;
    function.line = source->definition_line;
    if (function.file)
        function.symbol = NULL;
    function.wrapper |= is_allocator_wrapper(function.module, function.name, function.file);
    return profile_frame_at(profile,
                            (struct frame){profile_function(profile, function), source->file,
                                           source->line, may_learn_more ? place->address : 0});
}

static char *source_name(const struct source_frame *source)
{
    return source->linkage_name ? demangle(source->linkage_name) : g_strdup(source->name);
}

/* Without DWARF, overloads differ in their mangling and static functions only in their place. */
static char *identity_of(const struct symbol *symbol, const char *stem, const char *name)
{
    if (symbol->ambiguous && g_str_equal(symbol->name, stem))
        return g_strdup_printf("%s@0x%" PRIx64, stem, symbol->address);
    /* Swift's specialisations and async parts are one function under many symbols. */
    return g_str_equal(stem, name) || stem[0] == '$' ? NULL : g_strdup(stem);
}

static const struct frame *outer_frame(struct profile *profile, const struct place *place,
                                       const struct source_frame *source)
{
    struct binary *binary = place->binary;
    uint64_t address = place->address;
    const struct symbol *symbol = binary ? binary_symbol_at(binary, address) : NULL;
    const struct range *range = binary ? binary_function_at(binary, address) : NULL;
    g_autofree char *stem = symbol ? symbol_stem(symbol->name) : NULL;
    g_autofree char *name = stem ? demangle(stem) : source_name(source);
    g_autofree char *identity = stem ? identity_of(symbol, stem, name) : NULL;
    bool unnamed = !name;

    if (unnamed)
        name = g_strdup_printf("0x%" PRIx64, range ? range->start : address);
    return make_frame(profile, place,
                      (struct function){.name = name,
                                        .symbol = identity,
                                        .qualified = unnamed,
                                        .unnamed = unnamed,
                                        .wrapper = is_swift_helper(stem, source)},
                      source);
}

static void say_what_was_not_read(struct profile *profile, const struct binary *file,
                                  const char *name)
{
    if (file->is_oversized)
        diagnose(&profile->quality, DIAG_UNKNOWN_NAMES, 0,
                 "%s has over 1 GiB of symbols or DWARF, so it may lack names or lines; build "
                 "it with -g1",
                 name);
    if (file->lacks_split)
        diagnose(&profile->quality, DIAG_UNKNOWN_NAMES, 0,
                 "a .dwo file of %s was not found, so inlined functions are charged to their "
                 "callers; name its folder with --debug-dir",
                 name);
}

static GPtrArray *look_up(struct profile *profile, const struct place *place)
{
    struct source_frame sources[MAX_INLINE_DEPTH] = {0};
    GPtrArray *frames = g_ptr_array_new();
    int count = place->wants_source ? binary_source_at(place->binary, place->address, sources) : 0;
    int i;

    for (i = 0; i < count - 1; i++) {
        g_autofree char *name = source_name(&sources[i]);
        struct function function = {.name = name, .wrapper = is_swift_helper(NULL, &sources[i])};

        if (name && *name)
            g_ptr_array_add(frames, (void *)make_frame(profile, place, function, &sources[i]));
    }
    g_ptr_array_add(frames, (void *)outer_frame(profile, place, &sources[i]));
    for (const struct binary *file = place->binary; file; file = file->debug)
        say_what_was_not_read(profile, file, place->file.module);
    return frames;
}

void name_native_frame(struct profile *profile, struct module *module, uint32_t offset,
                       GPtrArray *frames)
{
    GPtrArray *known = g_hash_table_lookup(module->names, GUINT_TO_POINTER(offset));

    if (!known) {
        gint64 start = g_get_monotonic_time();
        struct place place = {
            {.module = module->name, .path = module->path, .build_id = module->build_id},
            module->binary,
            offset,
            false};

        place.wants_source = module->binary &&
                             binary_address_of(module->binary, offset, &place.address) &&
                             !module->skips_dwarf;
        known = look_up(profile, &place);
        module_keep_tables(module, start);
        g_hash_table_insert(module->names, GUINT_TO_POINTER(offset), known);
    }
    g_ptr_array_extend(frames, known, NULL, NULL);
}

GPtrArray *rename_native_frame(struct profile *profile, struct binary *debug,
                               const struct frame *frame)
{
    /* Without an address there is still the start of the function, in place of its name. */
    struct place place = {*frame->function, debug,
                          frame->address ? frame->address
                                         : g_ascii_strtoull(frame->function->name, NULL, 16),
                          frame->address != 0};
    GPtrArray *frames = look_up(profile, &place);
    const struct frame *outer = frames->pdata[frames->len - 1];

    if (outer->function->unnamed || !(frame->function->unnamed || outer->file))
        g_ptr_array_set_size(frames, 0);
    return frames;
}
