/* The gated BiGRU with 16-bit products. */
#include "gru.h"
