/* Reading a JSON profile back. The file is untrusted. */
#pragma once

#include "profile/group.h"

#define MAX_SAVED_BYTES (512 << 20) /* once uncompressed */
#define MAX_SAVED_ITEM_BYTES (16 << 20)
#define MAX_SAVED_NESTING 32

struct saved {
    const char *name; /* for messages */
    struct profile *profile;
    struct view view;  /* that of the run */
    char *unknown_key; /* in its quotes: the first at the top that was passed over; or NULL */
};

/* "-" is stdin. Call saved_release() whatever these two return. */
bool saved_load(struct saved *saved, const char *path, GError **error);
bool saved_parse(struct saved *saved, const char *name, const char *text, size_t size,
                 GError **error);
/* Once the view is known, ends the upgrade of an earlier release's profile. May change the metric.
 */
void saved_upgrade_for(struct saved *saved, struct view *view);
void saved_release(struct saved *saved);
