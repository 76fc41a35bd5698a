#include "probe/kernel_types.h"

#include <bpf/btf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "containers.h"

#define KERNEL_ENUMS "pageflags"

struct selection {
    GArray *old_ids;  /* in the order of the new ones, which start at 1 */
    uint32_t *new_id; /* by old id; 0 if it is not selected */
};

static uint32_t select_type(struct selection *selection, uint32_t id)
{
    if (id && !selection->new_id[id]) {
        g_array_append_val(selection->old_ids, id);
        selection->new_id[id] = selection->old_ids->len;
    }
    return selection->new_id[id];
}

static void select_named_types(struct selection *selection, const struct btf *all)
{
    g_auto(GStrv) names = g_strsplit(KERNEL_TYPES " " KERNEL_ENUMS, " ", -1);
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);

    for (char **name = names; *name; name++)
        g_hash_table_add(wanted, *name);
    for (uint32_t id = 1; id < btf__type_cnt(all); id++) {
        const struct btf_type *type = btf__type_by_id(all, id);

        if ((btf_is_struct(type) || btf_is_typedef(type) || btf_is_enum(type)) &&
            g_hash_table_contains(wanted, btf__name_by_offset(all, type->name_off)))
            select_type(selection, id);
    }
}

/* Relocations never look through a pointer, so each becomes void *. */
static void select_parts(struct selection *selection, struct btf_type *copy)
{
    for (int i = 0; btf_is_composite(copy) && i < btf_vlen(copy); i++)
        btf_members(copy)[i].type = select_type(selection, btf_members(copy)[i].type);
    if (btf_is_array(copy)) {
        btf_array(copy)->type = select_type(selection, btf_array(copy)->type);
        btf_array(copy)->index_type = select_type(selection, btf_array(copy)->index_type);
    } else if (btf_is_typedef(copy) || btf_is_mod(copy)) {
        copy->type = select_type(selection, copy->type);
    } else if (btf_is_ptr(copy)) {
        copy->type = 0;
    }
}

static bool copy_types(const struct btf *all, struct btf *part)
{
    g_autoptr(GArray) old_ids = ARRAY_OF(uint32_t);
    g_autoptr(GArray) new_ids = ZEROS_OF(uint32_t, btf__type_cnt(all));
    struct selection selection = {old_ids, (uint32_t *)new_ids->data};

    select_named_types(&selection, all);
    for (guint i = 0; i < old_ids->len; i++) {
        int id =
            btf__add_type(part, all, btf__type_by_id(all, g_array_index(old_ids, uint32_t, i)));

        if (id < 0)
            return false;
        select_parts(&selection, (struct btf_type *)btf__type_by_id(part, id));
    }
    return true;
}

int kernel_types_open(void)
{
    struct btf *all = btf__load_vmlinux_btf(), *part = all ? btf__new_empty() : NULL;
    uint32_t size = 0;
    const void *bytes = part && copy_types(all, part) ? btf__raw_data(part, &size) : NULL;
    int fd = bytes ? memfd_create("kernel-types", MFD_CLOEXEC) : -1;

    if (fd >= 0 && write(fd, bytes, size) != size) {
        close(fd);
        fd = -1;
    }
    btf__free(part);
    btf__free(all);
    return fd;
}
