#include "target/container.h"

#include <string.h>

#include "containers.h"

#define ID_LENGTH 64
#define SHORT_ID_LENGTH 12
#define UID_DIGITS 32
#define HEX_DIGITS "0123456789abcdef"
#define MOUNT_POINT "/sys/fs/cgroup/"

/* From the one that says the least about a process. */
enum place_kind {
    PLACE_ROOT,
    PLACE_PATH,
    PLACE_UNIT,
    PLACE_CONTAINER
};

struct place {
    enum place_kind kind;
    char *name;
    char *id;  /* of the container, or NULL */
    char *pod; /* or NULL */
};

static void place_release(struct place *place)
{
    g_free(place->name);
    g_free(place->id);
    g_free(place->pod);
}

/* ---- One path ---- */

static const char *engine_of(const char *text)
{
    static const char *const engines[][2] = {
        {"libpod", "podman"}, {"crio", "crio"},          {"containerd", "containerd"},
        {"docker", "docker"}, {"nerdctl", "containerd"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(engines); i++)
        if (strstr(text, engines[i][0]))
            return engines[i][1];
    return NULL;
}

static const char *find_id(const char *part)
{
    for (; *part; part++)
        if (strspn(part, HEX_DIGITS) == ID_LENGTH)
            return part;
    return NULL;
}

/* The kubelet's cgroupfs driver has "podUID", and its systemd driver "kubepods-QOS-podUID.slice",
 * with underscores for the UID's dashes. A static pod's has no dashes. */
static char *find_pod(const char *part)
{
    const char *start = g_str_has_prefix(part, "pod") ? part
                        : strstr(part, "kubepods")    ? strstr(part, "-pod")
                                                      : NULL;

    if (!start)
        return NULL;
    start = strstr(start, "pod") + strlen("pod");

    size_t length = strspn(start, HEX_DIGITS "-_");

    return length >= UID_DIGITS ? g_strdelimit(g_strndup(start, length), "_", '-') : NULL;
}

/* The innermost of each counts, as nodes and engines may themselves run in containers. */
static struct place place_of_path(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    struct place place = {0};
    const char *engine = NULL, *unit = NULL;

    for (int i = (int)g_strv_length(parts) - 1; i >= 0 && !place.pod; i--) {
        const char *id = strstr(parts[i], "conmon") ? NULL : find_id(parts[i]);

        if (id && !place.id)
            place.id = g_strndup(id, ID_LENGTH);
        /* With systemd the engine is in the scope's name; without, in a directory further up. */
        if (place.id && !engine)
            engine = engine_of(parts[i]);
        if (!unit &&
            (g_str_has_suffix(parts[i], ".service") || g_str_has_suffix(parts[i], ".scope")))
            unit = parts[i];
        place.pod = find_pod(parts[i]);
    }
    place.kind = place.id ? PLACE_CONTAINER : unit ? PLACE_UNIT : path[1] ? PLACE_PATH : PLACE_ROOT;
    /* A pod's bare ID is containerd's, also where Docker has asked for the container. */
    place.name = place.id ? g_strdup_printf("%s:%.*s", engine ? engine : "containerd",
                                            SHORT_ID_LENGTH, place.id)
                          : g_strdup(unit ? unit : path);
    return place;
}

/* ---- Every hierarchy ---- */

/* A line is "NUMBER:CONTROLLER,...:PATH". Returns NULL for any other. */
static const char *path_in(const char *line)
{
    const char *colon = strstr(line, ":/");

    return colon ? colon + 1 : NULL;
}

static int rank_of(const struct place *place)
{
    return (int)place->kind + (place->pod ? PLACE_CONTAINER : 0);
}

/* Under v1 an engine may leave a container in its own service's group in some hierarchies. Of
 * those that say as much, the unified one is taken, or else the first. */
static struct place place_of(const char *groups)
{
    g_auto(GStrv) lines = g_strsplit(groups, "\n", -1);
    struct place best = place_of_path("/");

    for (char **line = lines; *line; line++) {
        const char *path = path_in(*line);
        struct place place = place_of_path(path ? path : "/");

        if (rank_of(&place) + g_str_has_prefix(*line, "0::") > rank_of(&best)) {
            place_release(&best);
            best = place;
        } else {
            place_release(&place);
        }
    }
    return best;
}

char *container_name(const char *groups)
{
    struct place place = place_of(groups);
    char *name = g_steal_pointer(&place.name);

    place_release(&place);
    return name;
}

char *pod_uid(const char *groups)
{
    struct place place = place_of(groups);
    char *uid = g_steal_pointer(&place.pod);

    place_release(&place);
    return uid;
}

/* ---- --cgroup ---- */

/* Hierarchies are mounted under the names of their controllers, as in "cpu,cpuacct" and "cpu". */
static bool is_mounted_as(const char *line, const char *directory)
{
    g_auto(GStrv) fields = g_strsplit(line, ":", 3);
    g_auto(GStrv) controllers = g_strsplit_set(*fields[1] ? fields[1] : "unified", ",=", -1);
    g_auto(GStrv) named = g_strsplit(directory, ",", 2);

    return *named && g_strv_contains((const char *const *)controllers, *named);
}

/* `ancestor` starts and ends with a slash. */
static bool is_within(const char *line, const char *ancestor)
{
    g_autofree char *path = g_strconcat(path_in(line), "/", NULL);

    if (!g_str_has_prefix(ancestor, MOUNT_POINT))
        return g_str_has_prefix(path, ancestor);

    const char *below = ancestor + strlen(MOUNT_POINT), *rest = strchrnul(below, '/');
    g_autofree char *directory = g_strndup(below, rest - below);

    return g_str_has_prefix(path, is_mounted_as(line, directory) ? rest : below - 1);
}

/* kubectl shows a container as "cri-o://ID", and we as "crio:ID". */
static bool is_called(const char *groups, const char *wanted)
{
    struct place place = place_of(groups);
    const char *colon = strchr(wanted, ':');
    const char *id = colon ? colon + 1 + strspn(colon + 1, "/") : wanted;
    bool matches = g_str_equal(place.name, wanted) || g_strcmp0(place.pod, wanted) == 0 ||
                   (place.id && strlen(id) >= SHORT_ID_LENGTH && g_str_has_prefix(place.id, id));

    place_release(&place);
    return matches;
}

bool cgroups_match(const char *groups, const char *wanted)
{
    g_auto(GStrv) lines = g_strsplit(groups, "\n", -1);
    g_autofree char *ancestor = g_build_path("/", "/", wanted, "/", NULL);

    for (char **line = lines; *line; line++)
        if (path_in(*line) && is_within(*line, ancestor))
            return true;
    return *wanted != '/' && is_called(groups, wanted);
}
