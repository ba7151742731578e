#include "planner/explain/decisions.h"
