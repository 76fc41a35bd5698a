/* The sources and languages of a run. Each call goes to all that have the function of that name. */
#pragma once

#include "collect/request.h"
#include "probe/attachments.h"
#include "profile/unused.h"

#define EVERY_ORIGIN (~0U)

/* Lists the code that a command will most likely need, and would otherwise wait for. */
void sources_foresee_code(const struct request *request,
                          const struct bpf_code *codes[ORIGIN_COUNT + 1]);
/* Creates the instruments of the request's plan, none of them started. */
struct sources *sources_new(const struct request *request, struct context context,
                            struct attachments *attachments);
void sources_free(struct sources *sources);

/*
 * `origins` has a bit for each enum origin. These may alternate, and the other instruments run on
 * without a gap, except under -a. A stopped instrument costs the targets nothing, and keeps its
 * rows. Of what happens meanwhile, a freed block stays on the ledger, and a touched page is
 * [unattributed]. Python's picks are the sampler's, and stop with it. Under a budget, a window that
 * is shorter than a pause has no burst to estimate from.
 */
bool sources_start(struct sources *sources, unsigned origins, GError **error);
void sources_stop(struct sources *sources, unsigned origins);
/* A new array of the struct bpf_code of these origins. */
GPtrArray *sources_codes(struct sources *sources, unsigned origins);
/* Once the probes of PHASE_EXACT are out: the instruments go on as `plan` says, if it has them. */
void sources_follow_plan(struct sources *sources, const struct plan *plan);
/* The origins that are started, and count with uprobes. */
unsigned sources_probing(struct sources *sources);

/* Fills in module->probes, unless that was done before. */
void sources_plan(struct sources *sources, struct module *module);
/* Returns whether anything is measured in the image. */
bool sources_prepare(struct sources *sources, struct image *image);
/* A new array of the names in every source's allocating_functions. */
GPtrArray *sources_allocating_functions(struct sources *sources);
void sources_hook(struct sources *sources, struct image *image, const struct mapping *sampler,
                  struct entry *entry);
void sources_fork(struct sources *sources, const struct image *parent, struct image *child);
enum event_effect sources_on_event(struct sources *sources, struct image *image,
                                   const struct event *event, size_t size);
void sources_on_shutdown(struct sources *sources, struct image *image);
void sources_poll(struct sources *sources, struct image *image, bool last);
bool sources_name_frame(struct sources *sources, struct image *image, uint64_t raw,
                        GPtrArray *frames);
/* Lets the languages edit a row's named frames. */
void sources_edit_stack(struct sources *sources, struct image *image, GPtrArray *frames);
struct row_meaning sources_describe(struct sources *sources, struct image *image,
                                    const struct row *row);
void sources_add_cost(struct sources *sources, int64_t *hits, int64_t *ns);
/* A new array of struct live_block. */
GArray *sources_list_blocks(struct sources *sources, const struct image *image);
void sources_before_stop(struct sources *sources);
void sources_after_poll(struct sources *sources, bool last);
void sources_release_image(struct sources *sources, struct image *image);
void sources_release_module(struct sources *sources, const struct module *module);
void sources_list_in_use(struct sources *sources, const struct image *image, InUse *in_use);
void sources_drop_unused(struct sources *sources, InUse *in_use);
