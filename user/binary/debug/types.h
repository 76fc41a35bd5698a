/* Types, as the DWARF of C, C++ and Rust describes them. DWARF is untrusted: each search is
 * bounded. */
#pragma once

#include <dwarf.h>

#include "binary/debug/types_store.h"

/* Never a typedef, const or volatile. Without die.addr it is void, or not known. */
struct type {
    struct debug_data *data;
    Dwarf_Die die;
    const char *alias; /* the nearest typedef, which may be a struct's only name */
};

struct type_member {
    struct type type;
    uint64_t offset;
};

bool die_next_sibling(Dwarf_Die *die);

#define FOR_EACH_CHILD(child, parent)                                                  \
    for (Dwarf_Die child,                                                              \
         *child##_on = (parent)->addr && !dwarf_child(parent, &child) ? &child : NULL; \
         child##_on; child##_on = die_next_sibling(&child) ? &child : NULL)

/* 0 if the attribute is absent. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute);

struct type type_behind(struct debug_data *data, Dwarf_Die die);
/* What `die` has as that attribute: most often DW_AT_type. */
struct type type_in(struct debug_data *data, Dwarf_Die *die, unsigned attribute);
/* What a pointer points to, or an array holds. */
struct type type_target(struct type type);
/* For a struct that is only declared, its definition in any unit of any open file, if there is one.
 */
struct type type_defined(struct type type);

int type_tag(struct type type);
bool type_is_record(struct type type);
bool type_is_pointer(struct type type);
bool type_is_rust(struct type type);
/* 0 if it is not known. */
uint64_t type_size(struct type type);
uint64_t type_alignment(struct type type);

/* False unless `die` is a data member or a base class, in whole bytes at a fixed place. */
bool type_member_at(struct debug_data *data, Dwarf_Die *die, struct type_member *member);
/* Searches its members and bases, and theirs in turn. `path` has names, with dots between them. */
bool type_find_member(struct type type, const char *path, struct type_member *member);
/* Of a template; only those count that are types. */
struct type type_argument(struct type type, unsigned index);

/* Both are for g_free(). The first is short, as in "std::vector<Event>". */
char *type_name(struct type type);
/* With all of its scopes, and no arguments: "std::__cxx11::list". */
char *type_template_name(struct type type);
