#include "binary/debug/debug_dirs.h"

#include <errno.h>
#include <fts.h>

#include "binary/debug/debug_file.h"

#define MAX_ENTRIES 200000
#define MAX_NAMESAKES 64

static GPtrArray *roots;
static GHashTable *files; /* a build ID or a file's name -> GPtrArray of paths */

static void enter(const char *key, const char *path)
{
    GPtrArray *paths = g_hash_table_lookup(files, key);

    if (!paths)
        g_hash_table_insert(files, g_strdup(key), paths = g_ptr_array_new());
    if (paths->len < MAX_NAMESAKES)
        g_ptr_array_add(paths, g_strdup(path));
}

static void add_file(const FTSENT *entry)
{
    struct binary *binary = binary_open(open_regular(entry->fts_path));
    g_autofree char *id = binary ? binary_build_id(binary) : NULL;

    if (id)
        enter(id, entry->fts_path);
    if (binary)
        enter(entry->fts_name, entry->fts_path);
    binary_free(binary);
}

static bool read_folder(char *folder, GError **error)
{
    FTS *tree =
        fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    int cause = tree ? 0 : errno, count = 0;

    for (FTSENT *entry; tree && count++ <= MAX_ENTRIES && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            add_file(entry);
        else if (entry->fts_level == 0 && entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            cause = entry->fts_errno ? entry->fts_errno : ENOTDIR;
    }
    if (tree)
        fts_close(tree);
    if (cause)
        return fail_usage(error, "cannot read --debug-dir '%s': %s", folder, g_strerror(cause));
    return count <= MAX_ENTRIES ||
           fail_usage(error,
                      "--debug-dir '%s' has over %d files; name the folder of the debug files",
                      folder, MAX_ENTRIES);
}

bool debug_dirs_read(const GPtrArray *folders, GError **error)
{
    roots = g_ptr_array_new();
    files = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH_POINTER (char, folder, folders) {
        g_ptr_array_add(roots, folder);
        if (!read_folder(folder, error))
            return false;
    }
    return true;
}

void debug_dirs_find(const char *id_or_name, GPtrArray *paths)
{
    const GPtrArray *found = files ? g_hash_table_lookup(files, id_or_name) : NULL;

    for (guint i = 0; found && i < found->len; i++)
        g_ptr_array_add(paths, g_strdup(found->pdata[i]));
}

void debug_dirs_guess(const char *below, GPtrArray *paths)
{
    for (guint i = 0; roots && i < roots->len; i++)
        g_ptr_array_add(paths, g_build_filename(roots->pdata[i], below, NULL));
}
