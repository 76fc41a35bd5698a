/* The parts of a saved profile that `why` adds. */
#pragma once

#include <jansson.h>

#include "profile/survey.h"
#include "report/numbering.h"

/* An element of "rows". */
json_t *json_of_survey_row(const struct survey_row *row);
json_t *json_of_verdicts(const struct survey *survey);
/* "survey", and an element of "survey_rows": what the rows and the verdicts follow from. */
json_t *json_of_survey(const struct survey *survey, struct numbering *stacks);
json_t *json_of_measured_row(const struct survey_row *row, struct numbering *stacks);
