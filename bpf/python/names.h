/*
 * Names of code objects and types. Each is read once, while it is sure to exist, and sent to user
 * space. Its id is a hash of what was read, so it is stable across processes and reloads. The maps
 * from addresses to ids are only caches; an entry is deleted when its address is reused.
 */
#pragma once

#include "core/events.h"
#include "python/thread.h"

#define TYPE_LAYOUT_FLAGS (TYPE_HAS_PREHEADER | TYPE_HAS_GC)

#define MAX_DICT_ENTRIES 1024
#define MAX_BASES 32
#define MAX_TABLE_PARTS 512
#define NAME_CACHE_BITS 12

/* What a type says about its objects. */
union shape {
    __u64 bits;
    struct {
        __u32 size;  /* of an object from a free list, without its items */
        __u8 header; /* bytes in the block before the object */
        __u8 is_tuple : 1;
        __u8 is_string : 1;
        __u8 is_task : 1;
        __u8 is_named : 1; /* a code object or a type */
    };
};

struct name {
    __u64 id;
    union shape shape;
};

struct name_cache {
    struct cached_name {
        __u64 check; /* there are no locks: an entry torn by two writers fails this */
        __u64 id;
        __u64 shape;
    } entries[1 << NAME_CACHE_BITS];
};

/* Some kernels limit a task storage value to 8 KiB. */
#define MAX_NOTICE_BYTES (NOTICE_PARTS * MAX_PART_BYTES)

/* Also holds scratch variables: a probe and all its callees share 512 bytes of stack. */
struct notice {
    __u64 used;
    __u64 hash;
    __u64 key;
    struct name name;
    struct {
        __u64 length, form;
    } string;
    struct {
        __u64 entries, entry_bytes;
        __u64 length, start; /* of the key: its first 8 characters */
        __u64 found;
    } search;
    struct {
        __u64 data, length, image;
    } table;
    struct python_event header;
    __u64 words[(MAX_NOTICE_BYTES + MAX_PART_BYTES) / 8 + 1]; /* with slack, for the verifier */
};

ARRAY_MAP(python_cache, struct name_cache, 1);
HASH_MAP(python_names, __u64, struct name, MAX_NAMES);
THREAD_MAP(python_notices, struct notice);

/* Fills in n->string. Returns the address of the characters, or 0 if it is no string. */
static __always_inline __u64 read_string(struct python_thread *py, struct notice *n, __u64 address)
{
    const struct python_layout *layout = &py->build.layout;

    if (!copy_structure(py, address, layout->string_state + sizeof(__u32)) ||
        !(read_word(FIELD(__u64, py->copy, HEAD_TYPE) + TYPE_FLAGS) & TYPE_IS_STRING))
        return n->string.length = n->string.form = 0;
    n->string.length = FIELD(__u64, py->copy, OBJECT_LENGTH);
    n->string.form = FIELD(__u32, py->copy, layout->string_state) >> layout->string_form_shift;
    if (!STRING_IS_COMPACT(n->string.form))
        return read_word(address + layout->compact_size);
    return address + (STRING_IS_ASCII(n->string.form) ? layout->ascii_size : layout->compact_size);
}

static __always_inline void begin_notice(struct notice *n, enum python_notice notice, __u32 number)
{
    n->used = 0;
    n->header = (struct python_event){.notice = notice, .number = number};
}

/* A width of 0 stands for a C string. */
__noinline int add_part(struct notice *n, __u64 address, __u64 length, __u64 width)
{
    if (!n)
        return 0;
    __u64 used = n->used, index = n->header.count++;

    if (length > MAX_PART_BYTES)
        length = MAX_PART_BYTES;
    barrier_var(length);
    if (used > MAX_NOTICE_BYTES || index >= NOTICE_PARTS || length > MAX_PART_BYTES)
        return 0;
    char *to = (char *)n->words + used;

    if (width) {
        length *= read_user(to, length, address);
    } else {
        read_word(address); /* brings the page in */
        length = bpf_probe_read_user_str(to, length, (void *)address) - 1;
    }
    barrier_var(length);
    if (length > MAX_PART_BYTES)
        return 0;
    __builtin_memset(to + length, 0, 8);
    n->header.parts[index].length = length;
    n->header.parts[index].width = width;
    n->used = used + (length + 7) / 8 * 8;
    return 0;
}

__noinline int add_string(struct python_thread *py, struct notice *n, __u64 address)
{
    if (!py || !n)
        return 0;
    __u64 data = read_string(py, n, address), width = STRING_WIDTH(n->string.form);

    return add_part(n, data, n->string.length * width, width);
}

struct dict_search {
    struct python_thread *py;
    struct notice *n;
};

static long search_entry(__u64 index, struct dict_search *search)
{
    struct notice *n = search->n;
    __u64 key_and_value = n->search.entries + (index + 1) * n->search.entry_bytes - 16;
    __u64 key = read_string(search->py, n, read_word(key_and_value));

    if (n->string.length != n->search.length || read_word(key) != n->search.start)
        return 0;
    n->search.found = read_word(key_and_value + 8);
    return 1;
}

/* The value in `dict` for the key with this length and first 8 characters, or 0. */
__noinline __u64 find_in_dict(struct python_thread *py, struct notice *n, __u64 dict, __u64 length,
                              __u64 start)
{
    struct dict_search search = {py, n};

    if (!py || !n)
        return 0;
    n->search.length = length;
    n->search.start = start;
    n->search.found = 0;

    const struct python_layout *layout = &py->build.layout;
    __u64 keys = read_word(dict + layout->dict_keys);

    copy_structure(py, keys, layout->keys_indices);

    __u64 index_bytes = 1ULL << (FIELD(__u8, py->copy, layout->keys_log_index_bytes) & 63);
    __u64 count = FIELD(__u64, py->copy, layout->keys_count);

    n->search.entries = keys + layout->keys_indices + index_bytes;
    n->search.entry_bytes = FIELD(__u8, py->copy, layout->keys_kind) & 1
                                ? layout->string_entry_bytes
                                : layout->entry_bytes;
    bpf_loop(count < MAX_DICT_ENTRIES ? count : MAX_DICT_ENTRIES, search_entry, &search, 0);
    return n->search.found;
}

static __always_inline __u64 text_word(const char text[8])
{
    __u64 word;

    __builtin_memcpy(&word, text, sizeof(word));
    return word;
}

static long hash_word(__u64 index, struct notice **n)
{
    barrier_var(index);
    if (index >= MAX_NOTICE_BYTES / 8)
        return 1;
    (*n)->hash = mix((*n)->hash, (*n)->words[index]);
    return 0;
}

__noinline __u64 notice_id(struct notice *n)
{
    if (!n)
        return ID_UNKNOWN;
    n->hash = mix((__u64)n->header.number << 32 | n->header.table_length, n->header.notice);
    for (int i = 0; i < NOTICE_PARTS; i++)
        n->hash = mix(n->hash, n->header.parts[i].length << 8 | n->header.parts[i].width);
    bpf_loop(n->used / 8, hash_word, &n, 0);
    return mix(n->hash, 0) >> (64 - ID_HASH_BITS) | ID_FIRST_HASH;
}

__noinline int send_notice(__u32 image, __u64 id)
{
    struct notice *n = THREAD_VALUE(python_notices);
    struct control *c = get_control();

    if (!n || !c)
        return false;
    __u64 used = n->used;

    n->header.event =
        (struct event){.kind = EVENT_SOURCE, .origin = ORIGIN_PYTHON, .image = image, .value = id};
    barrier_var(used);
    return used <= MAX_NOTICE_BYTES && send_event(c, &n->header, sizeof(n->header) + used);
}

static long send_table_part(__u64 index, struct notice **context)
{
    struct notice *n = *context;
    __u64 offset = (index + 1) * MAX_PART_BYTES;

    if (offset >= n->table.length)
        return 1;
    begin_notice(n, NOTICE_LINES, offset);
    add_part(n, n->table.data + offset, n->table.length - offset, 1);
    int sent = send_notice(n->table.image, n->name.id);

    barrier_var(sent); /* else the compiler assumes 0 or 1, which the verifier cannot prove */
    return !sent;
}

static __always_inline __u64 name_key(const struct python_thread *py, __u64 address)
{
    return (py->name_space ^ address) * 0x9e3779b97f4a7c15ULL;
}

static __always_inline __u64 copied_code_word(const struct python_thread *py, __u64 offset)
{
    return FIELD(__u64, py->copy, offset - py->build.layout.code_constant_part);
}

/* Under sampling nothing deletes an entry, so a key also has what tells successors apart. */
__noinline __u64 code_key(struct python_thread *py, __u64 code)
{
    if (!py)
        return 0;
    if (!py->build.is_sampled)
        return name_key(py, code);
    const struct python_layout *layout = &py->build.layout;
    __u64 key = code;

    copy_structure(py, code + layout->code_constant_part, COPIED_CODE_BYTES);
    for (__u32 i = 0; i < COPIED_CODE_BYTES / 8; i++)
        key = mix(key, py->copy[i]);
    /* From 3.12 one of those words is a serial number. */
    if (layout->has_code_serials)
        return name_key(py, key);
    key = mix(key, read_word(copied_code_word(py, layout->code_file) + layout->string_hash));
    key = mix(key, read_word(copied_code_word(py, layout->code_name) + layout->string_hash));
    key = mix(key, read_word(copied_code_word(py, layout->code_line_table) + OBJECT_LENGTH));
    return name_key(py, key);
}

__noinline __u64 type_key(struct python_thread *py, __u64 type)
{
    char name[32] = {};
    __u64 key = type;

    if (!py)
        return 0;
    if (!py->build.is_sampled)
        return name_key(py, type);
    bpf_probe_read_user_str(name, sizeof(name), (void *)read_word(type + TYPE_NAME));
    for (__u32 i = 0; i < sizeof(name); i += 8)
        key = mix(key, text_word(name + i));
    return name_key(py, mix(key, read_word(type + TYPE_FLAGS) & TYPE_LAYOUT_FLAGS));
}

/* Cache a name only after it has been sent to user space. */
static __always_inline void keep_name(struct notice *n, __u64 key)
{
    n->key = key;
    bpf_map_update_elem(&python_names, &n->key, &n->name, BPF_ANY);
}

__noinline __u64 import_flag(struct python_thread *py, struct notice *n, __u64 code)
{
    __u64 file = py && n ? read_string(py, n, read_word(code + py->build.layout.code_file)) : 0;

    return read_word(file) == text_word("<frozen ") && read_word(file + 8) == text_word("importli")
               ? ID_IMPORTS
               : 0;
}

/* Returns the code object's id. */
__noinline __u64 describe_code(struct python_thread *py, __u64 code, __u64 globals)
{
    struct notice *n = THREAD_VALUE(python_notices);

    if (!py || !n)
        return ID_UNKNOWN;
    n->name = (struct name){ID_HIDDEN, {0}};
    begin_notice(n, NOTICE_CODE, read_word(code + py->build.layout.code_first_line));
    /* The shim that checks the result of a specialised call of __init__. */
    if (!n->header.number && read_word(code + py->build.layout.code_qualname) ==
                                 read_word(code + py->build.layout.code_file)) {
        keep_name(n, code_key(py, code));
        return ID_HIDDEN;
    }
    add_string(py, n, find_in_dict(py, n, globals, sizeof("__name__") - 1, text_word("__name__")));
    add_string(py, n, read_word(code + py->build.layout.code_qualname));
    add_string(py, n, read_word(code + py->build.layout.code_file));

    __u64 table = read_word(code + py->build.layout.code_line_table);

    n->table.data = table + py->build.layout.bytes_data;
    n->table.image = py->image;
    n->header.table_length = n->table.length = read_word(table + OBJECT_LENGTH);
    add_part(n, n->table.data, n->table.length, 1);
    n->name.id = notice_id(n) | import_flag(py, n, code);
    if (send_notice(py->image, n->name.id)) {
        struct notice *context = n;

        keep_name(n, code_key(py, code));
        bpf_loop(MAX_TABLE_PARTS, send_table_part, &context, 0);
    }
    return n->name.id;
}

static __always_inline bool is_task_type(__u64 type)
{
    for (int i = 0; i < MAX_BASES && type; i++, type = read_word(type + TYPE_BASE)) {
        __u64 name = read_word(type + TYPE_NAME);

        if (read_word(name) == text_word("_asyncio") && read_word(name + 6) == text_word("io.Task"))
            return true;
    }
    return false;
}

__noinline __u64 shape_of(__u64 type)
{
    __u64 flags = read_word(type + TYPE_FLAGS), item = read_word(type + TYPE_ITEM_SIZE);
    bool is_code = read_word(read_word(type + TYPE_NAME)) << 24 == text_word("\0\0\0code");
    union shape shape = {0};

    shape.header = header_bytes(flags);
    shape.is_tuple = (flags & TYPE_IS_TUPLE) != 0;
    shape.is_string = (flags & TYPE_IS_STRING) != 0;
    shape.is_named = is_code || flags & TYPE_IS_TYPE;
    /* An int from a free list has room for one digit, rounded up to a word. */
    shape.size = shape.header + read_word(type + TYPE_BASIC_SIZE) + (item == 4 ? 8 : 0);
    return shape.bits;
}

__noinline int describe_type(struct python_thread *py, struct name *name, __u64 type)
{
    struct notice *n = THREAD_VALUE(python_notices);

    if (!py || !name)
        return 0;
    name->shape.bits = shape_of(type);
    if (!n)
        return 0;
    bool is_heap = read_word(type + TYPE_FLAGS) & TYPE_IS_HEAP;
    __u64 dict = is_heap ? read_word(type + TYPE_DICT) : 0;

    begin_notice(n, NOTICE_TYPE, name->shape.header);
    add_string(py, n, find_in_dict(py, n, dict, sizeof("__module__") - 1, text_word("__module")));
    add_string(py, n, is_heap ? read_word(type + py->build.layout.type_qualname) : 0);
    add_part(n, read_word(type + TYPE_NAME), MAX_PART_BYTES, 0);
    name->id = notice_id(n);
    name->shape.is_task = is_task_type(type);
    n->name = *name;
    if (send_notice(py->image, name->id))
        keep_name(n, type_key(py, type));
    return 0;
}

static __always_inline struct name_cache *get_name_cache(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&python_cache, &zero);
}

static __always_inline volatile struct cached_name *name_slot(struct name_cache *cache, __u64 key)
{
    return &cache->entries[key >> (64 - NAME_CACHE_BITS)];
}

static __always_inline bool find_cached_name(struct name_cache *cache, __u64 key, struct name *name)
{
    volatile struct cached_name *slot = name_slot(cache, key);

    name->id = slot->id;
    name->shape.bits = slot->shape;
    return slot->check == key + name->id + name->shape.bits;
}

/* True if the name is cached. Otherwise sets `name` to ID_UNKNOWN. */
static __always_inline bool recall_name(struct name_cache *cache, __u64 key, struct name *name)
{
    if (find_cached_name(cache, key, name))
        return true;
    struct name *known = bpf_map_lookup_elem(&python_names, &key);

    if (!known) {
        *name = (struct name){ID_UNKNOWN, {0}};
        return false;
    }
    *name = *known;
    *name_slot(cache, key) =
        (struct cached_name){key + name->id + name->shape.bits, name->id, name->shape.bits};
    return true;
}

/* ID_UNKNOWN if describe_code() has not cached this code object. */
static __always_inline __u64 code_id(struct python_thread *py, __u64 code)
{
    struct name_cache *cache = get_name_cache();
    struct name name = {ID_UNKNOWN, {0}};

    if (cache)
        recall_name(cache, code_key(py, code), &name);
    return name.id;
}

__noinline int name_type_of(struct python_thread *py, struct name *name, __u64 object)
{
    struct name_cache *cache = get_name_cache();
    __u64 type = read_word(object + HEAD_TYPE);

    if (!py || !name || !cache)
        return 0;
    if (!recall_name(cache, type_key(py, type), name) && type)
        describe_type(py, name, type);
    return 0;
}

static __always_inline void forget_name(struct python_thread *py, __u64 address)
{
    struct name_cache *cache = get_name_cache();
    __u64 key = name_key(py, address);

    bpf_map_delete_elem(&python_names, &key);
    if (cache)
        name_slot(cache, key)->check = 0;
}
