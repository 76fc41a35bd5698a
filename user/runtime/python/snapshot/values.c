#include "runtime/python/snapshot/values.h"

#define MAX_NAME_LENGTH 512
#define MAX_LOOKUP_ENTRIES 65536
#define MAX_LOG_SIZE 36
#define MAX_SHARED_KEYS 64
#define WORDS_AT_A_TIME 3072

char *read_name(const struct python_heap *heap, uint64_t address)
{
    uint64_t length = word_at(heap, address + OBJECT_LENGTH);
    uint64_t form = string_form(heap, word_at(heap, address + heap->common.string_state));
    uint64_t width = STRING_WIDTH(form);
    uint8_t bytes[4 * MAX_NAME_LENGTH];

    if (!(word_at(heap, word_at(heap, address + HEAD_TYPE) + TYPE_FLAGS) & TYPE_IS_STRING) ||
        length > MAX_NAME_LENGTH || (width != 1 && width != 2 && width != 4))
        return NULL;
    uint64_t data = !STRING_IS_COMPACT(form) ? word_at(heap, address + heap->common.compact_size)
                    : STRING_IS_ASCII(form)  ? address + heap->common.ascii_size
                                             : address + heap->common.compact_size;

    if (!space_read(heap->space, data, bytes, length * width))
        return NULL;
    /* Not iconv, whose converters are files of the system. */
    gunichar characters[MAX_NAME_LENGTH] = {0};

    for (uint64_t i = 0; i < length; i++) {
        memcpy(&characters[i], bytes + i * width, width);
        if (!g_unichar_validate(characters[i]))
            return NULL;
    }
    return g_ucs4_to_utf8(characters, (glong)length, NULL, NULL, NULL);
}

char *read_identifier(const struct python_heap *heap, uint64_t address, bool dots)
{
    g_autofree char *name = read_name(heap, address);

    if (!name || !*name || (!dots && g_ascii_isdigit(*name)))
        return NULL;
    for (const char *at = name; *at; at = g_utf8_next_char(at))
        if (*at != '_' && !(dots && *at == '.') && !g_unichar_isalnum(g_utf8_get_char(at)))
            return NULL;
    return g_steal_pointer(&name);
}

char *read_c_name(const struct python_heap *heap, uint64_t address)
{
    char text[MAX_NAME_LENGTH];

    /* It may end just before a page that cannot be read. */
    space_read(heap->space, address, text, sizeof(text));
    return *text && memchr(text, 0, sizeof(text)) && g_utf8_validate(text, -1, NULL)
               ? g_strdup(text)
               : NULL;
}

uint32_t attribute_label(struct python_heap *heap, uint64_t address)
{
    void *label;

    if (!g_hash_table_lookup_extended(heap->attribute_labels, GSIZE_TO_POINTER(address), NULL,
                                      &label)) {
        g_autofree char *name = read_identifier(heap, address, false);

        label = GUINT_TO_POINTER(name ? graph_label(heap->graph, name, STYLE_ATTRIBUTE, false)
                                      : LABEL_ITEM);
        g_hash_table_insert(heap->attribute_labels, GSIZE_TO_POINTER(address), label);
    }
    return GPOINTER_TO_UINT(label);
}

bool read_keys(const struct python_heap *heap, uint64_t address, struct dict_keys *keys)
{
    const struct python_layout *common = &heap->common;
    uint8_t header[UINT8_MAX];

    if (!space_read(heap->space, address, header, common->keys_indices))
        return false;
    uint8_t log_size = header[heap->layout.keys_log_size], kind = header[common->keys_kind];
    uint8_t log_index_bytes = header[common->keys_log_index_bytes];

    if (log_size > MAX_LOG_SIZE || log_index_bytes > log_size + 3 || kind > 2)
        return false;
    uint64_t capacity = (2ULL << log_size) / 3;

    keys->entries = address + common->keys_indices + (1ULL << log_index_bytes);
    keys->count = COPIED(uint64_t, header, common->keys_count);
    keys->entry_size = kind ? common->string_entry_bytes : common->entry_bytes;
    keys->size = keys->entries - address + capacity * keys->entry_size;
    return keys->count <= capacity;
}

bool read_entries(const struct python_heap *heap, const struct dict_keys *keys, uint64_t values,
                  entry_reader *read, void *data)
{
    uint64_t words[WORDS_AT_A_TIME], split[MAX_SHARED_KEYS], stride = keys->entry_size / 8;

    if (values &&
        (keys->count > MAX_SHARED_KEYS ||
         !space_read(heap->space, values + heap->layout.values_items, split, 8 * keys->count)))
        return false;
    for (uint64_t done = 0, count; done < keys->count; done += count) {
        count = MIN(keys->count - done, WORDS_AT_A_TIME / stride);
        if (!space_read(heap->space, keys->entries + done * keys->entry_size, words,
                        count * keys->entry_size))
            return false;
        for (uint64_t i = 0; i < count; i++) {
            const uint64_t *entry = words + (i + 1) * stride - 2;

            if (entry[0])
                read(data, entry[0], values ? split[i] : entry[1]);
        }
    }
    return true;
}

bool read_dict(const struct python_heap *heap, uint64_t dict, uint64_t most, entry_reader *read,
               void *data)
{
    struct dict_keys keys;

    return read_keys(heap, word_at(heap, dict + heap->common.dict_keys), &keys) &&
           keys.count <= most &&
           read_entries(heap, &keys, word_at(heap, dict + heap->layout.dict_values), read, data);
}

struct lookup {
    struct python_heap *heap;
    uint32_t label;
    uint64_t value;
};

static void compare_key(void *data, uint64_t key, uint64_t value)
{
    struct lookup *lookup = data;

    if (!lookup->value && attribute_label(lookup->heap, key) == lookup->label)
        lookup->value = value;
}

uint64_t dict_lookup(struct python_heap *heap, uint64_t dict, const char *name)
{
    struct lookup lookup = {heap, graph_label(heap->graph, name, STYLE_ATTRIBUTE, false), 0};

    read_dict(heap, dict, MAX_LOOKUP_ENTRIES, compare_key, &lookup);
    return lookup.value;
}
