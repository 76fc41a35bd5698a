/*
 * The rules of Swift's mangling grammar (docs/ABI/Mangling.rst in the Swift project). Private to
 * this directory.
 *
 * Each sw_read_* function tries the operators of its file at the cursor, and returns false with
 * nothing consumed if none of them is there.
 */
#pragma once

#include "binary/demangle/swift/reader.h"

bool sw_read_name(struct sw_reader *r);
bool sw_read_substitution(struct sw_reader *r);
bool sw_read_type(struct sw_reader *r);
bool sw_read_generics(struct sw_reader *r);
bool sw_read_entity(struct sw_reader *r);
bool sw_read_helper(struct sw_reader *r);

/* Productions that several files share. */
void sw_pop_type(struct sw_reader *r);
void sw_pop_protocol(struct sw_reader *r);
struct sw_value sw_pop_function_type(struct sw_reader *r);
void sw_pop_generic_arguments(struct sw_reader *r);
/* Pops "context decl-name" and returns the declaration that they name. */
struct sw_value sw_pop_declaration(struct sw_reader *r, enum sw_kind kind);
