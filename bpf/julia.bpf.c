#include "ledger.h"
#include "stack.h"
