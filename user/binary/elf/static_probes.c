#include "binary/elf/static_probes.h"

#include <string.h>

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3

/* Followed by three strings: provider, name and arguments. */
struct note_head {
    uint64_t address;
    uint64_t base; /* where .stapsdt.base was when the file was linked */
    uint64_t semaphore;
};

static void add_note(GArray *probes, const char *note, size_t size, const char *provider,
                     uint64_t base)
{
    const char *strings[3];
    struct note_head head;
    size_t at = sizeof(head);

    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        if (at >= size || !memchr(note + at, '\0', size - at))
            return;
        strings[i] = note + at;
        at += strlen(strings[i]) + 1;
    }
    memcpy(&head, note, sizeof(head));

    uint64_t moved = base ? base - head.base : 0;
    struct static_probe probe = {head.address + moved, head.semaphore ? head.semaphore + moved : 0,
                                 strings[1], strings[2]};

    if (g_str_equal(strings[0], provider))
        g_array_append_val(probes, probe);
}

GArray *binary_static_probes(const struct binary *binary, const char *provider)
{
    GArray *probes = ARRAY_OF(struct static_probe);
    Elf_Scn *section = binary_section(binary, ".note.stapsdt", NULL);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Shdr header;
    uint64_t base = data && binary_section(binary, ".stapsdt.base", &header) ? header.sh_addr : 0;
    size_t owner, content;
    GElf_Nhdr note;

    for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &owner, &content));)
        if (note.n_type == NOTE_TYPE && note.n_namesz == sizeof(NOTE_OWNER) &&
            memcmp((const char *)data->d_buf + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) == 0)
            add_note(probes, (const char *)data->d_buf + content, note.n_descsz, provider, base);
    return probes;
}
