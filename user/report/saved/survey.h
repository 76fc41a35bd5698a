/* The inverse of report/survey_json.c. */
#pragma once

#include "report/saved/reader.h"

/* Both need the stacks, and the second needs the first. */
void decode_survey(struct reader *reader, json_t *object);
void decode_survey_row(struct reader *reader, json_t *object);
